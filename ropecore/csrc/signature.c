/* Reading three tensors' shapes, strides, dtypes and devices in Python takes several times as long
 * as rotating a token. DLPack's exchange table gives them in one call, with no torch headers. */
#include "signature.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

enum { DLPACK_MAJOR = 1, MAX_RANK = 4, WIDEST_ACCESS = 16, SETTING_WORDS = 2 };

/* These two have the layouts of DLTensor and DLPackExchangeAPI in the DLPack standard. */
typedef struct {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;

typedef struct {
    uint32_t major, minor;
    void *older_table, *unused[3];
    int (*view)(void *tensor, DLTensor *out);
} Exchange;

typedef struct {
    int64_t words[OPERANDS * (2 + 2 * MAX_RANK) + OPERANDS * OPERANDS + 2 * (1 + SETTING_WORDS)];
    int count;
} Key;

typedef struct {
    int64_t operand, address, bytes;
} Span;

static PyObject *untyped_storage, *storage_offset, *nbytes, *is_neg, *requires_grad;

int signature_setup(void) {
    untyped_storage = PyUnicode_InternFromString("untyped_storage");
    storage_offset = PyUnicode_InternFromString("storage_offset");
    nbytes = PyUnicode_InternFromString("nbytes");
    is_neg = PyUnicode_InternFromString("is_neg");
    requires_grad = PyUnicode_InternFromString("requires_grad");
    return untyped_storage && storage_offset && nbytes && is_neg && requires_grad ? 0 : -1;
}

/* Takes a reference to a size or a flag. Negative on failure. */
static int64_t as_size(PyObject *result) {
    const int64_t size = result ? PyLong_AsLongLong(result) : -1;
    Py_XDECREF(result);
    return size;
}

static PyObject *call(PyObject *object, PyObject *method) {
    return object ? PyObject_CallMethodObjArgs(object, method, NULL) : NULL;
}

static bool fits_storage(PyObject *tensor, const DLTensor *view, int64_t bytes) {
    const int64_t offset = as_size(call(tensor, storage_offset));
    if (offset < 0) return false;
    PyObject *storage = call(tensor, untyped_storage);
    const int64_t available = as_size(call(storage, nbytes));
    Py_XDECREF(storage);
    return offset * (view->bits / 8) + bytes <= available;
}

static bool add_tensor(Key *key, const Exchange *exchange, PyObject *tensor, Span *span) {
    DLTensor view;
    if (exchange->view(tensor, &view) || !view.data || view.rank > MAX_RANK ||
        (view.rank && !view.strides))
        return false;
    span->address = (int64_t)((uintptr_t)view.data + view.byte_offset);
    const bool aligned = span->address % WIDEST_ACCESS == 0;
    key->words[key->count++] = span->operand | view.rank << 8 | view.type_code << 16 |
                               (int64_t)view.bits << 24 | (int64_t)aligned << 32;
    key->words[key->count++] = view.device_type | (int64_t)(uint32_t)view.device_id << 32;
    int64_t last = 0;
    for (int dim = 0; dim < view.rank; dim++) {
        key->words[key->count++] = view.shape[dim];
        key->words[key->count++] = view.strides[dim];
        last += (view.shape[dim] - 1) * view.strides[dim];
    }
    span->bytes = (last + 1) * (view.bits / 8);
    const bool is_ours = span->operand == Q_OUT || span->operand == K_OUT;
    return is_ours || (fits_storage(tensor, &view, span->bytes) && !as_size(call(tensor, is_neg)));
}

/* Whether two tensors share memory depends on their distance only where their spans meet. */
static void add_distance(Key *key, Span first, Span second) {
    const int64_t distance = second.address - first.address;
    if (distance <= -second.bytes || distance >= first.bytes) return;
    key->words[key->count++] = -1 - (first.operand * OPERANDS + second.operand);
    key->words[key->count++] = distance;
}

static bool add_setting(Key *key, const char *name) {
    const char *value = getenv(name);
    const size_t length = value ? strlen(value) : 0;
    if (length > SETTING_WORDS * sizeof(int64_t)) return false;
    key->words[key->count++] = (int64_t)length;
    if (!length) return true;
    memset(key->words + key->count, 0, SETTING_WORDS * sizeof(int64_t));
    memcpy(key->words + key->count, value, length);
    key->count += SETTING_WORDS;
    return true;
}

static bool describe(PyObject *const *args, Py_ssize_t count, Key *key, Argument *arguments) {
    const Exchange *exchange = PyCapsule_GetPointer(args[0], "dlpack_exchange_api");
    if (!exchange || exchange->major != DLPACK_MAJOR || !exchange->view ||
        !add_setting(key, "ROPECORE_BACKEND") || !add_setting(key, "ROPECORE_CPU_ISA"))
        return false;
    Span spans[OPERANDS];
    int tensors = 0;
    for (int operand = 0; operand < count; operand++) {
        PyObject *value = PyTuple_GetItem(args[3], operand), *type = (PyObject *)Py_TYPE(value);
        arguments[operand].address = NULL;
        if (value == Py_None) continue;
        if (PyFloat_CheckExact(value) || PyLong_CheckExact(value)) {
            const double number = arguments[operand].number = PyFloat_AsDouble(value);
            if (!(number >= FLT_MIN && number <= FLT_MAX)) return false;
            key->words[key->count++] = operand;
            continue;
        }
        Span *span = &spans[tensors];
        span->operand = operand;
        if ((type != args[1] && type != args[2]) || !add_tensor(key, exchange, value, span) ||
            (args[4] == Py_True && as_size(PyObject_GetAttr(value, requires_grad))))
            return false;
        arguments[operand].address = (char *)(uintptr_t)span->address;
        for (int earlier = 0; earlier < tensors; earlier++) add_distance(key, spans[earlier], *span);
        tensors++;
    }
    return true;
}

PyObject *signature(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    const Py_ssize_t count = given == 5 ? PyTuple_Size(args[3]) : -1;
    if (count < 0 || count > OPERANDS)
        return PyErr_Format(PyExc_TypeError, "signature takes 5 arguments, with a tuple of operands");
    Key key;
    key.count = 0;
    Argument arguments[OPERANDS];
    if (!describe(args, count, &key, arguments)) {
        /* The caller's own checks find whatever was wrong, and name it. */
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
        PyErr_Clear();
        return Py_NewRef(Py_None);
    }
    PyObject *words = PyBytes_FromStringAndSize((char *)key.words, key.count * sizeof(int64_t));
    PyObject *addresses = PyBytes_FromStringAndSize((char *)arguments, count * sizeof(Argument));
    PyObject *both = words && addresses ? PyTuple_Pack(2, words, addresses) : NULL;
    Py_XDECREF(words);
    Py_XDECREF(addresses);
    return both;
}
