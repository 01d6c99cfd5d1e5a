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
        int64_t bytes;
        Argument arguments[OPERANDS]; /* numbers, or offsets into the memory */
    } call;
    while (fread(&call, sizeof call, 1, stdin)) {
        double *inv_freq = receive(call.shape.pairs * 16);
        int64_t *axes = receive(call.shape.pairs * 16);
        char *memory = receive(call.bytes);
        for (int i = 0; i < OPERANDS; i++)
            if (call.shape.views[i].type != NUMBER)
                call.arguments[i].address = memory + (intptr_t)call.arguments[i].address;
        Job *job = job_create(available_kernels()[0], &call.shape, inv_freq, axes);
        if (!job || job_run(job, call.arguments, 1) != JOB_DONE) return 1;
        fwrite(memory, 1, (size_t)call.bytes, stdout);
        fflush(stdout);
        job_free(job);
        free(inv_freq), free(axes), free(memory);
    }
    return 0;
}
