/* Prepares a job: which lane gets which channel, and the lanes' frequencies. */
#include "job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

extern const Kernel kernel_portable, kernel_avx2, kernel_avx512;

const Kernel *const *available_kernels(void) {
#ifdef __x86_64__
    static const Kernel *const all[] = {&kernel_avx512, &kernel_avx2, &kernel_portable, NULL};
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return all;
    /* Every processor with these two has F16C, for which older compilers cannot ask. */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? all + 1 : all + 2;
#else
    static const Kernel *const all[] = {&kernel_portable, NULL};
    return all;
#endif
}

/* Where a part begins, in channels from the start of its run, were the pairs adjacent. */
static int64_t part_start(const Run *run, int64_t part, int64_t lanes) {
    const int64_t width = 2 * lanes, last = run->channels > width ? run->channels - width : 0;
    return part * width < last ? part * width : last;
}

/* bfloat16 is read as 32-bit words, so two whole parts of half pairs come as the even pairs and
 * the odd ones. */
static int64_t pair_in_run(const Job *job, const Run *run, int64_t part, int64_t lane) {
    const int64_t lanes = job->kernel->lanes;
    const bool is_paired = part / 2 < run->channels / (4 * lanes);
    if (job->shape.data_type == BFLOAT16 && !job->shape.adjacent && is_paired)
        return part / 2 * 2 * lanes + 2 * lane + part % 2;
    const int64_t pair = part_start(run, part, lanes) / 2 + lane;
    return pair < run->channels / 2 ? pair : -1;
}

/* The channel that the loads in parts.h bring to a lane of a part's first or second vector. */
static int64_t channel_in_run(const Job *job, const Run *run, int64_t part, int vector,
                              int64_t lane) {
    const int64_t lanes = job->kernel->lanes;
    if (run->rotated && !job->shape.adjacent) {
        const int64_t pair = pair_in_run(job, run, part, lane);
        return pair < 0 ? -1 : pair + vector * run->channels / 2;
    }
    const bool in_words = job->shape.data_type == BFLOAT16;
    const int64_t channel =
        part_start(run, part, lanes) + (in_words ? 2 * lane + vector : vector * lanes + lane);
    return channel < run->channels ? channel : -1;
}

static void add_run(const Job *job, Head *head, int64_t start, int64_t channels, bool rotated) {
    if (!channels) return;
    const int64_t lanes = job->kernel->lanes, parts = round_up(channels, 2 * lanes) / (2 * lanes);
    Run *run = &head->runs[head->run_count++];
    *run = (Run){start, channels, head->parts, rotated, channels == head->channels};
    int32_t *next = head->lane_channels + head->parts * 2 * lanes;
    for (int64_t part = 0; part < parts; part++) {
        for (int64_t lane = 0; lane < 2 * lanes; lane++) {
            const int64_t channel = channel_in_run(job, run, part, lane >= lanes, lane % lanes);
            *next++ = (int32_t)(channel < 0 ? -1 : start + channel);
        }
    }
    head->parts += parts;
}

static bool allocate_head(Head *head, int64_t channels, int64_t runs, int64_t lanes) {
    head->channels = channels;
    head->runs = calloc((size_t)runs, sizeof(Run));
    head->lane_channels = calloc((size_t)(channels + runs * 2 * lanes), sizeof(int32_t));
    return head->runs && head->lane_channels;
}

static bool lay_out_heads(Job *job) {
    const Shape *shape = &job->shape;
    const int64_t lanes = job->kernel->lanes, block = 2 * shape->pairs / shape->blocks;
    const int64_t end = shape->offset + 2 * shape->pairs;
    if (!allocate_head(&job->qk, shape->head_dim, shape->blocks + 2, lanes) ||
        !allocate_head(&job->v, shape->views[V].size.channel, 1, lanes))
        return false;
    for (int64_t start = shape->offset; start < end; start += block)
        add_run(job, &job->qk, start, block, true);
    job->pair_lanes = job->qk.parts * lanes;
    add_run(job, &job->qk, 0, shape->offset, false);
    add_run(job, &job->qk, end, shape->head_dim - end, false);
    add_run(job, &job->v, 0, job->v.channels, false);
    return true;
}

static bool lay_out_pairs(Job *job, const int64_t *axes) {
    const int64_t lanes = job->kernel->lanes, pairs = job->shape.pairs;
    const int64_t block_lanes = job->pair_lanes / job->shape.blocks;
    job->lane_pairs = calloc((size_t)job->pair_lanes, sizeof(int32_t));
    job->axes = calloc((size_t)(2 * job->pair_lanes), sizeof(int64_t));
    if (!job->lane_pairs || !job->axes) return false;
    for (int64_t lane = 0; lane < job->pair_lanes; lane++) {
        const Run *run = &job->qk.runs[lane / block_lanes];
        const int64_t within = pair_in_run(job, run, lane % block_lanes / lanes, lane % lanes);
        const int64_t pair = within < 0 ? -1 : (run->start - job->shape.offset) / 2 + within;
        job->lane_pairs[lane] = (int32_t)pair;
        if (pair < 0) continue;
        job->axes[lane] = axes[pair];
        job->axes[job->pair_lanes + lane] = axes[pairs + pair];
        job->split_pairs |= axes[pair] != axes[pairs + pair];
    }
    return true;
}

void stretch_stage(const Job *job, Stage *stage, double alpha) {
    const int64_t pairs = job->shape.pairs;
    const double last = pairs > 1 ? (double)(pairs - 1) : 1;
    stage->most_quarters = 0;
    for (int64_t lane = 0; lane < job->pair_lanes; lane++) {
        const int64_t pair = job->lane_pairs[lane];
        const double slowing = alpha == 1 ? 1 : pow(alpha, (double)-pair / last);
        for (int channel = 0; channel < 2; channel++) {
            const double inv_freq = pair < 0 ? 0 : stage->inv_freq[channel * pairs + pair];
            const double quarters = inv_freq * slowing / QUARTER_TURN;
            stage->quarters[channel * job->pair_lanes + lane] = quarters;
            if (fabs(quarters) > stage->most_quarters) stage->most_quarters = fabs(quarters);
        }
    }
}

static bool lay_out_stages(Job *job, const double *given) {
    const int64_t count = values_per_stage(&job->shape), pairs = job->shape.pairs;
    const int64_t stride = count + 2 * job->pair_lanes;
    job->stages = calloc((size_t)job->shape.stages, sizeof(Stage));
    job->stage_values = calloc((size_t)(job->shape.stages * stride), sizeof(double));
    if (!job->stages || !job->stage_values) return false;
    for (int64_t i = 0; i < job->shape.stages; i++) {
        double *values = job->stage_values + i * stride;
        memcpy(values, given + i * count, (size_t)count * sizeof(double));
        job->stages[i] = (Stage){values[0], values[1], values + 2, values + count, 0};
        stretch_stage(job, &job->stages[i], 1);
        for (int64_t pair = 0; pair < pairs; pair++)
            job->split_pairs |= values[2 + pair] != values[2 + pairs + pair];
    }
    return true;
}

Job *job_create(const Kernel *kernel, const Shape *shape, const double *stage_values,
                const int64_t *axes) {
    Job *job = malloc(sizeof *job);
    if (!job) return NULL;
    *job = (Job){.shape = *shape, .kernel = kernel};
    if (lay_out_heads(job) && lay_out_pairs(job, axes) && lay_out_stages(job, stage_values))
        return job;
    job_free(job);
    return NULL;
}

void job_free(Job *job) {
    void *owned[] = {job->qk.runs,    job->qk.lane_channels, job->v.runs, job->v.lane_channels,
                     job->lane_pairs, job->axes,             job->stages, job->stage_values};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
    free(job);
}
