/* Runs the portable kernel on jobs from standard input, as on_qemu.py sends them. */
#include <stdio.h>
#include <stdlib.h>

#include "call.h"

static void *receive(int64_t bytes) {
    void *data = malloc((size_t)bytes + 1);
    if (!data || fread(data, 1, (size_t)bytes, stdin) != (size_t)bytes) exit(1);
    return data;
}

int main(void) {
    struct {
        Shape shape;
        int64_t bytes;
        Arguments arguments; /* with offsets into the memory in place of addresses */
    } sent;
    while (fread(&sent, sizeof sent, 1, stdin)) {
        double *stages = receive(sent.shape.stages * values_per_stage(&sent.shape) * 8);
        int64_t *axes = receive(sent.shape.pairs * 16);
        char *memory = receive(sent.bytes);
        for (int i = 0; i < OPERANDS; i++) {
            char **address = &sent.arguments.operands[i].address;
            if (sent.shape.views[i].type != NUMBER) *address = memory + (intptr_t)*address;
        }
        Job *job = job_create(available_kernels()[0], &sent.shape, stages, axes);
        if (!job) return 1;
        Call call;
        call_plan(&call, job, &sent.arguments);
        if (call_run(&call, 1) != CALL_DONE) return 1;
        fwrite(memory, 1, (size_t)sent.bytes, stdout);
        fflush(stdout);
        job_free(job);
        free(stages), free(axes), free(memory);
    }
    return 0;
}
