/* Condenses all that the checks of a call depend on into one short key. */
#ifndef ROPECORE_SIGNATURE_H
#define ROPECORE_SIGNATURE_H

#include <Python.h>

/* (torch's DLPack exchange capsule, Tensor, Parameter, any tensor) -> a reader, or None where this
 * torch cannot be read from C. */
PyObject *make_reader(PyObject *module, PyObject *arguments);

/* (reader, operands, heads first, whether gradients are enabled) -> (key, `Arguments`), or None for
 * a call that Python has to look at. The key leaves out the counts of sequences and tokens, and the
 * strides that may follow them. */
PyObject *signature(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
