/* Walks a share's blocks of tokens: their angles first, then every row that needs them. */
#include "angles.h"
#include "rows.h"
/* These build on the two above. */
#include "cache.h"
#include "norm.h"
#include "rotation.h"

static void run_share(const Job *job, const Share *share) {
    const Shape *shape = &job->shape;
    Matrices *matrices = (Matrices *)share->scratch;
    Side sides[2];
    if (shape->norm) set_up_sides(job, share, sides);

    Dims at = {share->first_block / job->blocks_per_row,
               share->first_block % job->blocks_per_row * job->block_tokens, 0, 0};
    for (int64_t block = share->first_block; block < share->last_block; block++) {
        const int64_t left = shape->tokens - at.token;
        const int64_t tokens = left < job->block_tokens ? left : job->block_tokens;
        for (int64_t i = 0; i < tokens; i++)
            token_matrices(job, share, at.batch, at.token + i,
                           matrices + i * (job->pair_lanes / LANES));

        Dims rows = at;
        const bool k_is_cache = shape->views[SLOTS].type && !shape->views[K_CACHE].type;
        if (shape->norm) {
            norm_token(job, share, sides, at);
        } else if (!k_is_cache || find_slot(job, share, K, &rows)) {
            for (int side = 0; side < 2; side++) rotate_tokens(job, share, side, rows, tokens);
        }
        if (shape->views[K_CACHE].type) store_token(job, share, at);

        at.token += tokens;
        if (at.token == shape->tokens) at.token = 0, at.batch++;
    }
    if (job->streams) finish_streams();
}
