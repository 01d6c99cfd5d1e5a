/* ropecore._native: the Python face of the C code. It is private, and trusts that
 * kernels/launch_cache.py has checked the tensors that it is given against their job.
 *
 * One binary serves every Python from 3.11, whichever headers built it. Newer headers make
 * Py_RETURN_NONE and its kin take no reference, which 3.11 needs, so they are not used. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "call.h"
#include "placeholders.h"
#include "positions.h"
#include "signature.h"

static const char JOB_CAPSULE[] = "ropecore._native.Job";
static const char WRONG_BUILD[] = "the call does not suit this build; reinstall ropecore";

enum { WORD = 8, BYTES_WORTH_RELEASING_THE_GIL = 1 << 17 };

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
    Py_buffer shape, stages, axes;
    if (!PyArg_ParseTuple(args, "sy*y*y*", &name, &shape, &stages, &axes)) return NULL;
    const Kernel *const *kernel = available_kernels();
    while (*kernel && strcmp((*kernel)->name, name)) kernel++;

    PyObject *capsule = NULL;
    Job *job = NULL;
    const Shape *given = shape.buf;
    if (!*kernel || shape.len != sizeof(Shape) || axes.len != 2 * given->pairs * WORD ||
        stages.len != given->stages * values_per_stage(given) * WORD)
        PyErr_SetString(PyExc_ValueError, WRONG_BUILD);
    else if (!(job = job_create(*kernel, given, stages.buf, axes.buf)))
        PyErr_NoMemory();
    else if (!(capsule = PyCapsule_New(job, JOB_CAPSULE, free_job_capsule)))
        job_free(job);
    PyBuffer_Release(&shape);
    PyBuffer_Release(&stages);
    PyBuffer_Release(&axes);
    return capsule;
}

static int count_threads(const Call *call, PyObject *get_num_threads) {
    if (call->most_threads == 1) return 1;
    PyObject *number = PyObject_CallNoArgs(get_num_threads);
    const long threads = number ? PyLong_AsLong(number) : 1;
    Py_XDECREF(number);
    return (int)threads;
}

static PyObject *run(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 5) return PyErr_Format(PyExc_TypeError, "run takes 5 arguments");
    const Job *job = PyCapsule_GetPointer(args[0], JOB_CAPSULE);
    char *given;
    Py_ssize_t size;
    if (!job || PyBytes_AsStringAndSize(args[4], &given, &size)) return NULL;
    if (size != sizeof(Arguments)) return PyErr_Format(PyExc_ValueError, "%s", WRONG_BUILD);
    Call call;
    call_plan(&call, job, (const Arguments *)given); /* The data of bytes is aligned to a word. */
    const int threads = count_threads(&call, args[1]);
    if (PyErr_Occurred()) return NULL;

    PyThreadState *state = call.bytes >= BYTES_WORTH_RELEASING_THE_GIL ? PyEval_SaveThread() : NULL;
    const CallStatus status = call_run(&call, threads);
    if (state) PyEval_RestoreThread(state);
    if (status == CALL_BAD_VALUE) return PyObject_CallFunctionObjArgs(args[2], args[3], NULL);
    return status == CALL_DONE ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static PyObject *fill(PyObject *module, PyObject *args) {
    Py_buffer ids, runs, times;
    Py_ssize_t axes, tokens;
    if (!PyArg_ParseTuple(args, "w*nny*y*", &ids, &axes, &tokens, &runs, &times)) return NULL;
    const Py_ssize_t size = sizeof(int64_t);
    const PositionArray array = {ids.buf, axes, tokens, times.buf, times.len / size};
    const bool done = axes > 0 && tokens == ids.len / size / axes &&
                      fill_positions(&array, runs.buf, runs.len / (Py_ssize_t)sizeof(TokenRun));
    PyBuffer_Release(&ids);
    PyBuffer_Release(&runs);
    PyBuffer_Release(&times);
    if (!done) return PyErr_Format(PyExc_ValueError, "a run of tokens does not fit the prompt");
    return Py_NewRef(Py_None);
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

static PyMethodDef methods[] = {
    {"kernel_names", kernel_names, METH_NOARGS, "The builds that run here, fastest first."},
    {"prepare", prepare, METH_VARARGS, "(kernel name, shape, stages, axes) -> job"},
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL,
     "(job, get_num_threads, refuse, operands, arguments); a bad value calls refuse(operands)"},
    {"signature", (PyCFunction)(void (*)(void))signature, METH_FASTCALL,
     "(reader, operands, heads first, grad enabled) -> (key, arguments) or None"},
    {"make_reader", make_reader, METH_VARARGS,
     "(DLPack exchange table, Tensor, Parameter, sample)"},
    {"fill_positions", fill, METH_VARARGS, "(ids, axes, tokens, runs, times)"},
    {"find_runs", find_runs, METH_O, "(int64 codes) -> [(code, start, stop)], without runs of 0"},
    {"runs_fit", (PyCFunction)(void (*)(void))runs_fit, METH_FASTCALL,
     "(int64 token ids, runs, placeholders) -> bool"},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED}, /* Calls share nothing that changes. */
#endif
    {0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ropecore._native", .m_methods = methods,
                                 .m_slots = slots};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
