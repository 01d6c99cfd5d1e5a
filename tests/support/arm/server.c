/* Runs the portable kernel on jobs from standard input, as on_qemu.py sends them. */
#include <stdio.h>
#include <stdlib.h>

#include "job.h"

static void *receive(int64_t bytes) {
    void *data = malloc((size_t)bytes + 1);
    if (!data || fread(data, 1, (size_t)bytes, stdin) != (size_t)bytes) exit(1);
    return data;
}

int main(void) {
    struct {
        Shape shape;
        double scale;
        int64_t bytes, positions, in[2], out[2]; /* the memory's size, and offsets into it */
    } call;
    while (fread(&call, sizeof call, 1, stdin)) {
        double *inv_freq = receive(call.shape.pairs * 8);
        int64_t *axes = receive(call.shape.pairs * 16);
        char *memory = receive(call.bytes);
        const Buffers buffers = {memory + call.positions,
                                 {memory + call.in[0], memory + call.in[1]},
                                 {memory + call.out[0], memory + call.out[1]}};
        Job *job = job_create(available_kernels()[0], &call.shape, call.scale, inv_freq, axes);
        if (!job || !job_run(job, &buffers, 1)) return 1;
        fwrite(memory, 1, (size_t)call.bytes, stdout);
        fflush(stdout);
        job_free(job);
        free(inv_freq), free(axes), free(memory);
    }
    return 0;
}
