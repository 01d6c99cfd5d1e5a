/* Condenses all that the checks of a call depend on into one short key. */
#ifndef ROPECORE_SIGNATURE_H
#define ROPECORE_SIGNATURE_H

#include <Python.h>

/* Returns -1 with an exception set when out of memory. */
int signature_setup(void);

/* (torch's DLPack exchange capsule, Tensor, Parameter, operands, whether gradients are enabled)
 * -> (key, addresses), or None for a call that Python has to look at. */
PyObject *signature(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
