/* Reading three tensors' shapes, strides, dtypes and devices in Python takes several times as long
 * as rotating a token. DLPack's exchange table gives them in one call, with no torch headers. */
#include "signature.h"

#include <stdbool.h>
#include <stdint.h>

enum { DLPACK_MAJOR = 1, DLPACK_CPU = 1 };
enum { INPUTS = 3, TENSORS = 5, MAX_RANK = 4 };

/* These two have the layouts of DLTensor and DLPackExchangeAPI in the DLPack standard. */
typedef struct {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} View;

typedef struct {
    uint32_t major, minor;
    void *older_table, *unused[3];
    int (*view)(void *tensor, View *out);
} Exchange;

typedef struct {
    int64_t words[TENSORS * (1 + 2 * MAX_RANK) + INPUTS];
    int count;
} Key;

typedef struct {
    int64_t address, bytes;
} Span;

static PyObject *untyped_storage, *storage_offset, *nbytes;

int signature_setup(void) {
    untyped_storage = PyUnicode_InternFromString("untyped_storage");
    storage_offset = PyUnicode_InternFromString("storage_offset");
    nbytes = PyUnicode_InternFromString("nbytes");
    return untyped_storage && storage_offset && nbytes ? 0 : -1;
}

/* Negative on failure. */
static int64_t call_for_size(PyObject *object, PyObject *method) {
    PyObject *result = object ? PyObject_CallMethodObjArgs(object, method, NULL) : NULL;
    const int64_t size = result ? PyLong_AsLongLong(result) : -1;
    Py_XDECREF(result);
    return size;
}

static bool fits_storage(PyObject *tensor, const View *view, int64_t bytes) {
    const int64_t offset = call_for_size(tensor, storage_offset);
    if (offset < 0) return false;
    PyObject *storage = PyObject_CallMethodObjArgs(tensor, untyped_storage, NULL);
    const int64_t available = call_for_size(storage, nbytes);
    Py_XDECREF(storage);
    return offset * (view->bits / 8) + bytes <= available;
}

static bool add_tensor(Key *key, const Exchange *exchange, PyObject *tensor, bool is_input,
                       Span *span) {
    if (tensor == Py_None) {
        key->words[key->count++] = 0;
        return true;
    }
    View view;
    if (exchange->view(tensor, &view) || view.device_type != DLPACK_CPU || !view.data ||
        view.rank > MAX_RANK || !view.strides)
        return false;
    key->words[key->count++] = view.rank | view.type_code << 8 | view.bits << 16;
    int64_t last = 0;
    for (int dim = 0; dim < view.rank; dim++) {
        key->words[key->count++] = view.shape[dim];
        key->words[key->count++] = view.strides[dim];
        last += (view.shape[dim] - 1) * view.strides[dim];
    }
    span->address = (int64_t)((uintptr_t)view.data + view.byte_offset);
    span->bytes = (last + 1) * (view.bits / 8);
    return !is_input || fits_storage(tensor, &view, span->bytes);
}

/* Whether two tensors share memory depends on their distance only where their spans meet. */
static void add_distance(Key *key, Span first, Span second) {
    const int64_t distance = second.address - first.address;
    const bool meet = -second.bytes < distance && distance < first.bytes;
    key->words[key->count++] = meet ? distance : INT64_MIN;
}

PyObject *signature(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 1 + TENSORS) return PyErr_Format(PyExc_TypeError, "signature takes 6 arguments");
    const Exchange *exchange = PyCapsule_GetPointer(args[0], "dlpack_exchange_api");
    bool known = exchange && exchange->major == DLPACK_MAJOR && exchange->view;
    Key key;
    key.count = 0;
    Span spans[TENSORS] = {{0}};
    for (int i = 0; known && i < TENSORS; i++)
        known = add_tensor(&key, exchange, args[1 + i], i < INPUTS, &spans[i]);
    if (!known) {
        /* The caller's own checks find whatever was wrong, and name it. */
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    for (int i = 0; i < INPUTS; i++) add_distance(&key, spans[i], spans[(i + 1) % INPUTS]);
    return PyBytes_FromStringAndSize((const char *)key.words, key.count * sizeof(int64_t));
}
