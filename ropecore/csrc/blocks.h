/* Walks a share's blocks of tokens: their angles first, then every row that needs them. */
/* Each of these builds on those before it. */
#include "angles.h"
#include "parts.h"
#include "float8.h"
#include "copies.h"
#include "passes.h"
#include "rotation.h"
#include "norm.h"
#include "parameters.h"

/* The bytes from a token's rows to those that are to be prefetched meanwhile, or 0. */
INLINE int64_t bytes_ahead(const Call *call, const Side *side, int role) {
    const Dims *stride = &side->places[role].stride;
    return side->tokens_ahead * (call->arguments->tokens > 1 ? stride->token : stride->batch);
}

static void set_up_norm(const Call *call, const Share *share, const Side *side, Rows *rows) {
    float *parameters = (float *)(share->scratch + call->scratch.parameters);
    rows->norm.centered = side->norm == LAYER_NORM;
    rows->norm.biased = call->job->shape.views[OPERANDS_OF[side->index].parameters[BIAS]].type;
    rows->norm.after_rotation = side->after_rotation;
    rows->folded = (Matrices *)(share->scratch + call->scratch.folded);
    rows->sums = (Floats *)(share->scratch + side->sums);
    rows->statistics = (float *)(share->scratch + side->statistics);
    for (int i = WEIGHT; i <= BIAS; i++) {
        rows->parameters[i] = (Part *)(parameters + side->parameters[i]);
        rows->sums_of[i] =
            (Part *)((call->is_backward ? share->gradients : parameters) + side->parameters[i]);
    }
    for (int i = WEIGHT; i <= BIAS; i++) load_parameter(call, side, i, rows);
}

/* All that stays the same from block to block. */
static void set_up_rows(const Call *call, const Share *share, const Side *side, Rows *rows) {
    const Job *job = call->job;
    const int64_t row_bytes = side->head->channels * element_size(job->shape.data_type);
    *rows = (Rows){
        .form = {(DataType)job->shape.data_type, job->shape.adjacent, true},
        .matrices = (const Matrices *)share->scratch,
        .prefetch_to_l1 = side->prefetch_to_l1,
    };
    Loop *by_head = side->heads_outermost ? &rows->outer : &rows->inner;
    Loop *by_token = side->heads_outermost ? &rows->inner : &rows->outer;
    by_head->count = side->heads;
    by_token->matrices_step = job->pair_lanes / LANES;
    for (int role = IN; role < ROLES; role++) {
        const Dims *stride = &side->places[role].stride;
        const bool is_staged = side->staging[role];
        rows->first[role] = share->scratch + side->staging[role];
        by_head->steps[role] = is_staged ? row_bytes : stride->head;
        by_token->steps[role] = is_staged ? row_bytes * side->heads : stride->token;
        if (!is_staged && !(role == OUT && side->in_place))
            rows->ahead[role] = bytes_ahead(call, side, role);
    }
    if (side->norm) set_up_norm(call, share, side, rows);
}

/* Turns a token's place into that of its slot in `cache`. False for a token without a slot. */
INLINE bool find_slot(const Call *call, const Place *cache, Dims *at) {
    const Dims *size = cache->size;
    const int64_t slot = read_slot(call, *at);
    /* The slots have been checked, but another thread may have changed them since. */
    if (slot < 0 || slot >= size->batch * size->token) return false;
    at->batch = size->batch == 1 ? 0 : slot / size->token;
    at->token = slot - at->batch * size->token;
    return true;
}

INLINE TokenRows in_tensor(const Place *place, Dims at, int64_t ahead) {
    return (TokenRows){address_of(place, at), place->type, place->stride.head,
                       place->stride.channel, ahead};
}

INLINE TokenRows in_block(const Rows *rows, int role, int64_t token) {
    return (TokenRows){rows->first[role] + token * rows->outer.steps[role], rows->form.type,
                       rows->inner.steps[role], element_size(rows->form.type), 0};
}

static void gather(const Call *call, const Side *side, const Rows *rows, int role, Dims at) {
    for (int64_t i = 0; i < rows->outer.count; i++, at.token++) {
        const TokenRows to = in_block(rows, role, i), from = in_tensor(&side->places[role], at, 0);
        copy_token(call, side, &to, &from, false);
    }
}

/* Points the rows at a block, and gathers those that are staged. */
INLINE void open_block(const Call *call, const Side *side, Rows *rows, Dims at, int64_t tokens) {
    (side->heads_outermost ? &rows->inner : &rows->outer)->count = tokens;
    if (!side->rotates && !side->norm) return;
#pragma GCC unroll 3
    for (int role = IN; role < ROLES; role++) {
        if (side->staging[role] && role != OUT) gather(call, side, rows, role, at);
        if (!side->staging[role] && side->places[role].type)
            rows->first[role] = address_of(&side->places[role], at);
    }
    const int64_t count = tokens * side->heads, padded = round_up(count, LANES);
    if (!side->norm || count == rows->count) return;
    rows->count = count, rows->padded_count = padded;
    for (int sum = 0; sum < side->sum_count; sum++)
        for (int64_t row = count; row < padded; row++) rows->sums[sum * padded + row] = splat(0);
}

static void store_staged(const Call *call, const Side *side, const Rows *rows, Dims at) {
    for (int64_t i = 0; i < rows->outer.count; i++, at.token++) {
        const TokenRows to = in_tensor(&side->places[OUT], at, bytes_ahead(call, side, OUT));
        const TokenRows from = in_block(rows, OUT, i);
        copy_token(call, side, &to, &from, call->streams);
    }
}

INLINE void store_in_cache(const Call *call, const Side *side, const Rows *rows, Dims at) {
    const Place *cache = &side->cache;
    const int64_t tokens = call->arguments->tokens;
    const bool streams = call->streams && cache->type == rows->form.type;
    for (int64_t i = 0; i < rows->outer.count; i++, at.token++) {
        Dims slot = at, later = at;
        if (!find_slot(call, cache, &slot)) continue;
        TokenRows to = in_tensor(cache, slot, 0);
        /* Slots lie anywhere, so the processor cannot foresee them. */
        later.token += tokens > 1 ? side->tokens_ahead : 0;
        later.batch += tokens > 1 ? 0 : side->tokens_ahead;
        if (side->tokens_ahead && !streams && later.token < tokens &&
            find_slot(call, cache, &later))
            to.ahead = address_of(cache, later) - to.first;
        const TokenRows from = side->rotates || side->norm
                                   ? in_block(rows, OUT, i)
                                   : in_tensor(&side->places[IN], at, rows->ahead[IN]);
        copy_token(call, side, &to, &from, streams);
    }
}

INLINE void run_block(const Call *call, Rows *rows, Dims at, int64_t tokens) {
    if (call->k_is_cache && !find_slot(call, &call->sides->places[IN], &at)) return;
    /* The sides take each pass in turn, so that one's roots are found while the next is at work. */
    for (int i = 0; i < call->side_count; i++) {
        open_block(call, &call->sides[i], &rows[i], at, tokens);
        if (call->sides[i].norm) take_statistics(call, &call->sides[i], &rows[i]);
    }
    for (int i = 0; i < call->side_count; i++) {
        const Side *side = &call->sides[i];
        if (side->norm)
            normalize(call, side, &rows[i]);
        else if (side->rotates)
            rotate(call, side, &rows[i]);
        if (side->staging[OUT] && side->places[OUT].type) store_staged(call, side, &rows[i], at);
        if (side->cache.type) store_in_cache(call, side, &rows[i], at);
    }
}

static void run_share(const Call *call, const Share *share) {
    Rows rows[SIDES];
    for (int i = 0; i < call->side_count; i++) set_up_rows(call, share, &call->sides[i], &rows[i]);
    Stage stretched = {NAN, .quarters = (double *)(share->scratch + call->scratch.quarters)};
    Dims at = {share->first_block / call->blocks_per_row,
               share->first_block % call->blocks_per_row * call->block_tokens, 0, 0};
    for (int64_t block = share->first_block; block < share->last_block; block++) {
        const int64_t left = call->arguments->tokens - at.token;
        const int64_t tokens = left < call->block_tokens ? left : call->block_tokens;
        for (int64_t i = 0; i < tokens; i++)
            token_matrices(call, share, &stretched, (Dims){at.batch, at.token + i},
                           (Matrices *)share->scratch + i * (call->job->pair_lanes / LANES));
        run_block(call, rows, at, tokens);
        at.token += tokens;
        if (tokens == left) at.token = 0, at.batch++;
    }
    if (call->streams) finish_streams();
}
