/* Condenses all that the checks of a call depend on into one short key. */
#ifndef ROPECORE_SIGNATURE_H
#define ROPECORE_SIGNATURE_H

#include <Python.h>

/* (torch's DLPack exchange capsule, Tensor, Parameter, any tensor) -> a reader, or None where this
 * torch cannot be read from C. */
PyObject *make_reader(PyObject *module, PyObject *arguments);

/* (reader, operands, whether gradients are enabled) -> (key, addresses), or None for a call that
 * Python has to look at. */
PyObject *signature(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
