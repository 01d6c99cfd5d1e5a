/* Reading three tensors' shapes, strides, dtypes and devices in Python takes several times as long
 * as rotating a token. DLPack's exchange table gives them in one call, with no torch headers. */
#include "signature.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"
#include "overlaps.h"

enum { DLPACK_MAJOR = 1, WIDEST_ACCESS = 16, LONGEST_SETTING = 16 };
/* Half of a key holds every operand's entries, which are at most 24 numbers of 10 bytes. */
enum { KEY_BYTES = 2 * OPERANDS * 24 * 10 };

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
    unsigned char bytes[KEY_BYTES];
} Key;

/* The dimensions whose strides are arguments. -1 stands for one that the tensor lacks. */
typedef struct {
    int batch, token, head;
} Roles;
static const Roles NO_ROLES = {-1, -1, -1};

typedef struct {
    int operand, rank;
    Roles roles;
    Span span;
} Tensor;

/* What follows in a key, besides an operand's own number. */
enum { A_NUMBER = OPERANDS, THE_SAME, A_DISTANCE, ALL_SIZES };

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
    unsigned char *end = key->end;
    for (; left > 127; left >>= 7) *end++ = (unsigned char)(left | 128);
    *end = (unsigned char)left;
    key->end = end + 1;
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

static bool read_tensor(Key *key, const Reader *reader, PyObject *value, Tensor *x, bool is_ours) {
    DLTensor view;
    if (reader->exchange->view(value, &view) || !view.data || view.rank > MAX_RANK ||
        (view.rank && !view.strides))
        return false;
    Span *span = &x->span;
    const int64_t size = view.bits / 8;
    span->address = (int64_t)((uintptr_t)view.data + view.byte_offset);
    span->bytes = span->item_bytes = size;
    x->rank = view.rank;
    for (int dim = 0; dim < MAX_RANK; dim++) {
        const int64_t count = span->sizes[dim] = dim < view.rank ? view.shape[dim] : 1;
        if (!count) return false;
        span->strides[dim] = count > 1 ? view.strides[dim] * size : 0;
        span->bytes += (count - 1) * span->strides[dim];
    }
    add(key, x->operand);
    add(key, view.type_code << 4 | view.rank << 1 | !(span->address % WIDEST_ACCESS));
    add(key, view.bits);
    add(key, (int64_t)(uint32_t)(view.device_id + 1) << 6 | view.device_type);
    return is_ours || holds_its_values(reader, value, size, span->bytes);
}

static bool is_among(int operand, int64_t set) { return set >> operand & 1; }

enum {
    ROWS = 1 << Q | 1 << K | 1 << Q_OUT | 1 << K_OUT | 1 << V | 1 << Q_GRAD | 1 << K_GRAD,
    BY_TOKEN = 1 << POSITIONS | 1 << OLD_POSITIONS | 1 << LENGTHS | 1 << SLOTS,
    NEVER_WRITTEN = BY_TOKEN | 1 << V | 1 << Q_GRAD | 1 << K_GRAD | 1 << Q_WEIGHT | 1 << K_WEIGHT |
                    1 << V_WEIGHT | 1 << Q_BIAS | 1 << K_BIAS | 1 << Q_SCALE | 1 << K_SCALE |
                    1 << V_SCALE,
};

/* As `describe` in kernels/geometry.py finds them. launch_cache.py checks that the two agree. */
static Roles roles_of(const Tensor *x, bool heads_first, bool has_batch) {
    const int rank = x->rank;
    if (is_among(x->operand, BY_TOKEN) && rank)
        return (Roles){has_batch ? rank - 2 : -1, rank - 1, rank > 1 + has_batch ? 0 : -1};
    if (!is_among(x->operand, ROWS) || rank < 2) return NO_ROLES;
    if (rank == 2) return (Roles){-1, 0, -1};
    return (Roles){rank - 4, rank - 3 + heads_first, rank - 2 - heads_first};
}

/* Kernels may rely on which counts are 1, which strides are 0, and which of both fit 32 bits. */
static int64_t class_of(int64_t count) { return count < 2 ? count : 2 + (count > INT32_MAX); }

/* Adds sizes and strides to the key, or to the arguments where they follow the counts. */
static void add_dimensions(Key *key, const Tensor *x, Arguments *arguments) {
    const Span *span = &x->span;
    const Roles roles = x->roles;
    const bool is_list = x->operand == SLOTS && x->rank == 1; /* which may end early */
    for (int dim = 0; dim < x->rank; dim++) {
        const int64_t size = span->sizes[dim], bytes = span->strides[dim];
        const bool is_count = is_list ? size <= arguments->batch * arguments->tokens
                                      : (dim == roles.batch && size == arguments->batch) ||
                                            (dim == roles.token && size == arguments->tokens);
        add(key, is_count ? size > 1 : size + 1);
        int64_t *argument = dim == roles.batch   ? &arguments->strides[x->operand].batch
                            : dim == roles.token ? &arguments->strides[x->operand].token
                            : dim == roles.head  ? &arguments->strides[x->operand].head
                                                 : NULL;
        if (!argument) {
            add(key, bytes);
            continue;
        }
        *argument = bytes >> __builtin_ctzll((uint64_t)span->item_bytes | WIDEST_ACCESS);
        const int alignment = __builtin_ctzll((uint64_t)bytes | WIDEST_ACCESS);
        add(key, (is_among(x->operand, ROWS) ? alignment << 2 : 0) | (bytes > 0) |
                     (*argument > INT32_MAX) << 1);
    }
    if (x->operand == SLOTS) arguments->slot_count = span->sizes[0] * span->sizes[1];
    if (!is_list) return;
    arguments->strides[SLOTS].batch = arguments->strides[SLOTS].token * arguments->tokens;
    add(key, arguments->strides[SLOTS].batch > INT32_MAX);
}

static void add_all_sizes(Key *key, const Tensor *x) {
    add(key, ALL_SIZES);
    add(key, x->operand);
    for (int dim = 0; dim < x->rank; dim++)
        add(key, x->span.sizes[dim]), add(key, x->span.strides[dim]);
}

/* Calls share a key only if they overlap alike. Without a proof, that takes equal sizes. */
static bool add_overlaps(Key *key, const Tensor *tensors, int count, int64_t read_only) {
    for (const Tensor *x = tensors; x < tensors + count; x++) {
        if (is_among(x->operand, read_only)) continue;
        if (!is_nested(&x->span)) add_all_sizes(key, x);
        for (const Tensor *other = tensors; other < tensors + count; other++) {
            const bool is_done = other <= x && !is_among(other->operand, read_only);
            if (is_done || are_apart(&x->span, &other->span)) continue;
            if (key->end - key->bytes > KEY_BYTES / 4) return false;
            const bool same = is_same(&x->span, &other->span);
            add(key, same ? THE_SAME : A_DISTANCE);
            add(key, x->operand * OPERANDS + other->operand);
            if (same) continue;
            add(key, other->span.address - x->span.address);
            add_all_sizes(key, x), add_all_sizes(key, other);
        }
    }
    return true;
}

/* The counts are those of q. In a shift they are those of the slots, or else of k. */
static bool add_layout(Key *key, Tensor *tensors, int count, bool heads_first,
                       Arguments *arguments) {
    int64_t given = 0;
    for (int i = 0; i < count; i++) given |= 1 << tensors[i].operand;
    const int first = is_among(Q, given) ? Q : is_among(SLOTS, given) ? SLOTS : K;
    if (!is_among(first, given)) return false;
    const Tensor *leader = tensors;
    while (leader->operand != first) leader++;
    const bool k_is_cache = first == SLOTS, has_batch = leader->rank == (k_is_cache ? 2 : 4);
    for (Tensor *x = tensors; x < tensors + count; x++)
        x->roles = k_is_cache && x->operand == K ? NO_ROLES : roles_of(x, heads_first, has_batch);
    if (leader->roles.token < 0) return false;
    arguments->batch = has_batch ? leader->span.sizes[0] : 1;
    arguments->tokens = leader->span.sizes[leader->roles.token];
    int64_t all_tokens;
    if (__builtin_mul_overflow(arguments->batch, arguments->tokens, &all_tokens)) return false;
    add(key, ALL_SIZES);
    add(key, class_of(all_tokens));
    for (int i = 0; i < count; i++) add_dimensions(key, &tensors[i], arguments);
    const bool in_place = !is_among(Q_OUT, given);
    if (in_place) {
        arguments->strides[Q_OUT] = arguments->strides[Q];
        arguments->strides[K_OUT] = arguments->strides[K];
    }
    return add_overlaps(key, tensors, count, NEVER_WRITTEN | (in_place ? 0 : 1 << Q | 1 << K));
}

static bool add_setting(Key *key, const char *name) {
    const char *value = getenv(name);
    const size_t length = value ? strlen(value) : 0;
    if (length > LONGEST_SETTING) return false;
    add(key, (int64_t)length);
    for (size_t i = 0; i < length; i++) *key->end++ = (unsigned char)value[i];
    return true;
}

static bool describe(const Reader *reader, PyObject *operands, Py_ssize_t count, bool heads_first,
                     bool grad_enabled, Key *key, Arguments *arguments) {
    if (!add_setting(key, "ROPECORE_BACKEND") || !add_setting(key, "ROPECORE_CPU_ISA"))
        return false;
    Tensor tensors[OPERANDS], *x = tensors;
    for (int operand = 0; operand < count; operand++) {
        PyObject *value = PyTuple_GetItem(operands, operand), *type = (PyObject *)Py_TYPE(value);
        if (value == Py_None) continue;
        if (PyFloat_CheckExact(value) || PyLong_CheckExact(value)) {
            const double number = arguments->operands[operand].number = PyFloat_AsDouble(value);
            if (!(number >= (operand == V_NORM_EPS ? 0 : FLT_MIN) && number <= FLT_MAX))
                return false;
            add(key, A_NUMBER), add(key, operand);
            continue;
        }
        x->operand = operand;
        /* A call with the caller's own outputs passes a longer record. */
        const bool is_ours = (operand == Q_OUT || operand == K_OUT) && count <= SLOTS;
        if ((type != reader->tensor_type && type != reader->parameter_type) ||
            !read_tensor(key, reader, value, x, is_ours) ||
            (grad_enabled && as_size(PyObject_GetAttr(value, reader->requires_grad))))
            return false;
        arguments->operands[operand].address = (char *)(uintptr_t)x++->span.address;
    }
    return add_layout(key, tensors, (int)(x - tensors), heads_first, arguments);
}

PyObject *signature(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    const Reader *reader = given == 4 ? PyCapsule_GetPointer(args[0], NULL) : NULL;
    const Py_ssize_t count = reader ? PyTuple_Size(args[1]) : -1;
    if (count < 0 || count > OPERANDS)
        return PyErr_Format(PyExc_TypeError, "signature takes a reader, a tuple and two flags");
    Key key;
    key.end = key.bytes;
    Arguments arguments = {0};
    const int heads_first = PyObject_IsTrue(args[2]);
    if (heads_first < 0 ||
        !describe(reader, args[1], count, heads_first, args[3] == Py_True, &key, &arguments)) {
        /* The caller's own checks find whatever was wrong, and name it. */
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
        PyErr_Clear();
        return Py_NewRef(Py_None);
    }
    PyObject *bytes = PyBytes_FromStringAndSize((char *)key.bytes, key.end - key.bytes);
    PyObject *words = PyBytes_FromStringAndSize((char *)&arguments, sizeof arguments);
    PyObject *both = bytes && words ? PyTuple_Pack(2, bytes, words) : NULL;
    Py_XDECREF(bytes);
    Py_XDECREF(words);
    return both;
}
