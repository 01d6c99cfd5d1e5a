/* Compares a prompt's token types with its placeholder ids. */
#ifndef ROPECORE_PLACEHOLDERS_H
#define ROPECORE_PLACEHOLDERS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* (int64 token ids, [(modality, start, stop)], {modality: id}) -> bool, as `runs_fit` in
 * positions/runs.py describes it. */
PyObject *runs_fit(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
