/* Reading three tensors' shapes, strides, dtypes and devices in Python takes several times as long
 * as rotating a token. DLPack's exchange table gives them in one call, with no torch headers. */
#include "signature.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

enum { DLPACK_MAJOR = 1, MAX_RANK = 4, WIDEST_ACCESS = 16, LONGEST_SETTING = 16 };
enum { LONGEST_NUMBER = 10 }; /* in bytes of a key */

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

/* What DLPack does not tell comes from tensors' own methods. They are looked up once, and called as
 * C functions, which saves a third of the time. */
typedef struct {
    const Exchange *exchange;
    PyObject *tensor_type, *parameter_type, *requires_grad;
    PyCFunction is_neg, storage_offset, untyped_storage, nbytes;
} Reader;

typedef struct {
    unsigned char *end;
    unsigned char bytes[LONGEST_NUMBER * (OPERANDS * (7 + 2 * MAX_RANK) + OPERANDS * OPERANDS)];
} Key;

typedef struct {
    int64_t operand, address, bytes;
} Span;

static PyCFunction method_of(PyObject *object, const char *name) {
    PyObject *method = object && !PyErr_Occurred() ? PyObject_GetAttrString(object, name) : NULL;
    const bool usable =
        method && PyCFunction_Check(method) && PyCFunction_GetFlags(method) == METH_NOARGS;
    const PyCFunction function = usable ? PyCFunction_GetFunction(method) : NULL;
    Py_XDECREF(method);
    return function;
}

static void free_reader(PyObject *capsule) {
    Reader *reader = PyCapsule_GetPointer(capsule, NULL);
    Py_DecRef(reader->requires_grad);
    free(reader);
}

PyObject *make_reader(PyObject *module, PyObject *arguments) {
    Reader found = {0};
    PyObject *table, *sample;
    if (!PyArg_ParseTuple(arguments, "OOOO", &table, &found.tensor_type, &found.parameter_type,
                          &sample))
        return NULL;
    if (PyCapsule_IsValid(table, "dlpack_exchange_api"))
        found.exchange = PyCapsule_GetPointer(table, "dlpack_exchange_api");
    PyObject *storage = PyObject_CallMethod(sample, "untyped_storage", NULL);
    found.is_neg = method_of(sample, "is_neg");
    found.storage_offset = method_of(sample, "storage_offset");
    found.untyped_storage = method_of(sample, "untyped_storage");
    found.nbytes = method_of(storage, "nbytes");
    Py_XDECREF(storage);
    if (PyErr_Occurred()) return NULL;
    if (!found.exchange || found.exchange->major != DLPACK_MAJOR || !found.exchange->view ||
        !found.is_neg || !found.storage_offset || !found.untyped_storage || !found.nbytes)
        return Py_NewRef(Py_None);

    Reader *reader = malloc(sizeof found);
    if (!reader) return PyErr_NoMemory();
    found.requires_grad = PyUnicode_InternFromString("requires_grad");
    *reader = found;
    PyObject *capsule = found.requires_grad ? PyCapsule_New(reader, NULL, free_reader) : NULL;
    if (!capsule) free(reader);
    return capsule;
}

/* Seven bits at a time: Python hashes every byte of the key, and most numbers are small. */
static void add(Key *key, int64_t value) {
    uint64_t left = (uint64_t)value;
    for (; left > 127; left >>= 7) *key->end++ = (unsigned char)(left | 128);
    *key->end++ = (unsigned char)left;
}

/* Takes a reference to a size or a flag. Negative on failure. */
static int64_t as_size(PyObject *result) {
    const int64_t size = result ? PyLong_AsLongLong(result) : -1;
    Py_XDECREF(result);
    return size;
}

static bool holds_its_values(const Reader *reader, PyObject *tensor, int64_t size, int64_t bytes) {
    const int64_t offset = as_size(reader->storage_offset(tensor, NULL));
    PyObject *storage = offset < 0 ? NULL : reader->untyped_storage(tensor, NULL);
    const int64_t available = storage ? as_size(reader->nbytes(storage, NULL)) : -1;
    Py_XDECREF(storage);
    return available >= 0 && offset * size + bytes <= available &&
           !as_size(reader->is_neg(tensor, NULL));
}

static bool add_tensor(Key *key, const Reader *reader, PyObject *tensor, Span *span,
                       bool is_ours) {
    DLTensor view;
    if (reader->exchange->view(tensor, &view) || !view.data || view.rank > MAX_RANK ||
        (view.rank && !view.strides))
        return false;
    span->address = (int64_t)((uintptr_t)view.data + view.byte_offset);
    const int64_t facts[] = {span->operand,    view.rank << 1 | !(span->address % WIDEST_ACCESS),
                             view.type_code,   view.bits,
                             view.device_type, (uint32_t)(view.device_id + 1)};
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++) add(key, facts[i]);
    int64_t last = 0;
    for (int dim = 0; dim < view.rank; dim++) {
        add(key, view.shape[dim]);
        add(key, view.strides[dim]);
        last += (view.shape[dim] - 1) * view.strides[dim];
    }
    span->bytes = (last + 1) * (view.bits / 8);
    return is_ours || holds_its_values(reader, tensor, view.bits / 8, span->bytes);
}

/* Whether two tensors share memory depends on their distance only where their spans meet. */
static void add_distance(Key *key, Span earlier, Span last) {
    const int64_t distance = last.address - earlier.address;
    if (distance <= -last.bytes || distance >= earlier.bytes) return;
    add(key, 2 * OPERANDS + earlier.operand);
    add(key, distance);
}

static bool add_setting(Key *key, const char *name) {
    const char *value = getenv(name);
    const size_t length = value ? strlen(value) : 0;
    if (length > LONGEST_SETTING) return false;
    add(key, (int64_t)length);
    for (size_t i = 0; i < length; i++) *key->end++ = (unsigned char)value[i];
    return true;
}

static bool describe(const Reader *reader, PyObject *operands, Py_ssize_t count, bool grad_enabled,
                     Key *key, Argument *arguments) {
    if (!add_setting(key, "ROPECORE_BACKEND") || !add_setting(key, "ROPECORE_CPU_ISA"))
        return false;
    Span spans[OPERANDS];
    int tensors = 0;
    for (int operand = 0; operand < count; operand++) {
        PyObject *value = PyTuple_GetItem(operands, operand), *type = (PyObject *)Py_TYPE(value);
        arguments[operand].address = NULL;
        if (value == Py_None) continue;
        if (PyFloat_CheckExact(value) || PyLong_CheckExact(value)) {
            const double number = arguments[operand].number = PyFloat_AsDouble(value);
            if (!(number >= FLT_MIN && number <= FLT_MAX)) return false;
            add(key, OPERANDS + operand);
            continue;
        }
        Span *span = &spans[tensors];
        span->operand = operand;
        /* A call with the caller's own outputs passes a longer record. */
        const bool is_ours = (operand == Q_OUT || operand == K_OUT) && count <= SLOTS;
        if ((type != reader->tensor_type && type != reader->parameter_type) ||
            !add_tensor(key, reader, value, span, is_ours) ||
            (grad_enabled && as_size(PyObject_GetAttr(value, reader->requires_grad))))
            return false;
        arguments[operand].address = (char *)(uintptr_t)span->address;
        for (int earlier = 0; earlier < tensors; earlier++)
            add_distance(key, spans[earlier], *span);
        tensors++;
    }
    return true;
}

PyObject *signature(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    const Reader *reader = given == 3 ? PyCapsule_GetPointer(args[0], NULL) : NULL;
    const Py_ssize_t count = reader ? PyTuple_Size(args[1]) : -1;
    if (count < 0 || count > OPERANDS)
        return PyErr_Format(PyExc_TypeError, "signature takes a reader, a tuple and a flag");
    Key key;
    key.end = key.bytes;
    Argument arguments[OPERANDS];
    if (!describe(reader, args[1], count, args[2] == Py_True, &key, arguments)) {
        /* The caller's own checks find whatever was wrong, and name it. */
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
        PyErr_Clear();
        return Py_NewRef(Py_None);
    }
    PyObject *bytes = PyBytes_FromStringAndSize((char *)key.bytes, key.end - key.bytes);
    PyObject *addresses = PyBytes_FromStringAndSize((char *)arguments, count * sizeof(Argument));
    PyObject *both = bytes && addresses ? PyTuple_Pack(2, bytes, addresses) : NULL;
    Py_XDECREF(bytes);
    Py_XDECREF(addresses);
    return both;
}
