/* ropecore._native: the Python face of the C code. It is private, and trusts that kernels/eager.py
 * has checked the tensors that it is given against their job. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"
#include "positions.h"
#include "signature.h"

static const char JOB_CAPSULE[] = "ropecore._native.Job";

enum { BYTES_WORTH_RELEASING_THE_GIL = 1 << 17 };

static void free_job_capsule(PyObject *capsule) {
    job_free(PyCapsule_GetPointer(capsule, JOB_CAPSULE));
}

static PyObject *kernel_names(PyObject *module, PyObject *unused) {
    PyObject *names = PyList_New(0);
    for (const Kernel *const *kernel = available_kernels(); names && *kernel; kernel++) {
        PyObject *name = PyUnicode_FromString((*kernel)->name);
        if (!name || PyList_Append(names, name)) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *prepare(PyObject *module, PyObject *args) {
    const char *name;
    double scale;
    Py_buffer shape, inv_freq, axes;
    if (!PyArg_ParseTuple(args, "sy*dy*y*", &name, &shape, &scale, &inv_freq, &axes)) return NULL;
    const Kernel *const *kernel = available_kernels();
    while (*kernel && strcmp((*kernel)->name, name)) kernel++;

    PyObject *capsule = NULL;
    Job *job = NULL;
    if (!*kernel || shape.len != sizeof(Shape) || axes.len != 2 * inv_freq.len ||
        inv_freq.len != ((const Shape *)shape.buf)->pairs * (Py_ssize_t)sizeof(double))
        PyErr_SetString(PyExc_ValueError, "the job does not suit this build; reinstall ropecore");
    else if (!(job = job_create(*kernel, shape.buf, scale, inv_freq.buf, axes.buf)))
        PyErr_NoMemory();
    else if (!(capsule = PyCapsule_New(job, JOB_CAPSULE, free_job_capsule)))
        job_free(job);
    PyBuffer_Release(&shape);
    PyBuffer_Release(&inv_freq);
    PyBuffer_Release(&axes);
    return capsule;
}

static PyObject *data_ptr;

static char *address_of(PyObject *tensor) {
    PyObject *number = PyErr_Occurred() ? NULL : PyObject_CallMethodObjArgs(tensor, data_ptr, NULL);
    char *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    return address;
}

static int count_threads(const Job *job, PyObject *get_num_threads) {
    if (job->most_threads == 1 || PyErr_Occurred()) return 1;
    PyObject *number = PyObject_CallNoArgs(get_num_threads);
    const long threads = number ? PyLong_AsLong(number) : 1;
    Py_XDECREF(number);
    return (int)threads;
}

static PyObject *rotate(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 7) return PyErr_Format(PyExc_TypeError, "rotate takes 7 arguments");
    const Job *job = PyCapsule_GetPointer(args[0], JOB_CAPSULE);
    if (!job) return NULL;
    Buffers buffers = {.positions = address_of(args[2])};
    for (int i = 0; i < 2; i++) {
        buffers.out[i] = address_of(args[5 + i]);
        buffers.in[i] = job->shape.in_place ? buffers.out[i] : address_of(args[3 + i]);
    }
    const int threads = count_threads(job, args[1]);
    if (PyErr_Occurred()) return NULL;

    PyThreadState *state = job->bytes >= BYTES_WORTH_RELEASING_THE_GIL ? PyEval_SaveThread() : NULL;
    const bool done = job_run(job, &buffers, threads);
    if (state) PyEval_RestoreThread(state);
    if (!done) return PyErr_NoMemory();
    Py_RETURN_NONE;
}

static PyObject *fill(PyObject *module, PyObject *args) {
    Py_buffer ids, runs, times;
    Py_ssize_t axes, tokens;
    if (!PyArg_ParseTuple(args, "w*nny*y*", &ids, &axes, &tokens, &runs, &times)) return NULL;
    const Py_ssize_t size = sizeof(int64_t);
    const PositionArray array = {ids.buf, axes, tokens, times.buf, times.len / size};
    const bool done = axes > 0 && tokens == ids.len / size / axes &&
                      fill_positions(&array, runs.buf, runs.len / (Py_ssize_t)sizeof(Run));
    PyBuffer_Release(&ids);
    PyBuffer_Release(&runs);
    PyBuffer_Release(&times);
    if (!done) return PyErr_Format(PyExc_ValueError, "a run of tokens does not fit the prompt");
    Py_RETURN_NONE;
}

static PyObject *find_runs(PyObject *module, PyObject *array) {
    Py_buffer codes;
    if (PyObject_GetBuffer(array, &codes, PyBUF_SIMPLE)) return NULL;
    const int64_t count = codes.len / (Py_ssize_t)sizeof(int64_t);
    PyObject *runs = PyList_New(0);
    for (long long code, start = 0, stop; runs && start < count; start = stop) {
        memcpy(&code, (const char *)codes.buf + start * sizeof code, sizeof code);
        stop = end_of_run(codes.buf, start, count);
        if (!code) continue;
        PyObject *run = Py_BuildValue("LLL", code, start, stop);
        if (!run || PyList_Append(runs, run)) Py_CLEAR(runs);
        Py_XDECREF(run);
    }
    PyBuffer_Release(&codes);
    return runs;
}

static PyObject *read_settings(PyObject *module, PyObject *unused) {
    const char *backend = getenv("ROPECORE_BACKEND"), *isa = getenv("ROPECORE_CPU_ISA");
    if (!backend && !isa) Py_RETURN_NONE;
    return Py_BuildValue("yy", backend, isa);
}

static PyMethodDef methods[] = {
    {"kernel_names", kernel_names, METH_NOARGS, "The builds that run here, fastest first."},
    {"prepare", prepare, METH_VARARGS, "(kernel name, shape, scale, inv_freq, axes) -> job"},
    {"rotate", (PyCFunction)(void (*)(void))rotate, METH_FASTCALL,
     "(job, get_num_threads, positions, q, k, q_out, k_out)"},
    {"signature", (PyCFunction)(void (*)(void))signature, METH_FASTCALL,
     "(DLPack exchange table, positions, q, k, q_out, k_out) -> bytes or None"},
    {"fill_positions", fill, METH_VARARGS, "(ids, axes, tokens, runs, times)"},
    {"find_runs", find_runs, METH_O, "(int64 codes) -> [(code, start, stop)], without runs of 0"},
    {"read_settings", read_settings, METH_NOARGS, "A value that changes with the settings."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ropecore._native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    data_ptr = PyUnicode_InternFromString("data_ptr");
    return !data_ptr || signature_setup() ? NULL : PyModuleDef_Init(&definition);
}
