/* Condenses all that the checks of a call depend on into one short key. */
#ifndef ROPECORE_SIGNATURE_H
#define ROPECORE_SIGNATURE_H

#include <Python.h>

/* Returns -1 with an exception set when out of memory. */
int signature_setup(void);

/* (torch's DLPack exchange capsule, positions, q, k, q_out, k_out) -> bytes or None */
PyObject *signature(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
