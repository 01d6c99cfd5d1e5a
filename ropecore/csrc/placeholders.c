#include "placeholders.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { MOST_MODALITIES = 16 };

typedef struct {
    const char *tokens; /* int64, perhaps unaligned */
    int64_t count;
    int64_t placeholders[MOST_MODALITIES];
    int modalities;
} Prompt;

static int64_t token_at(const Prompt *prompt, int64_t index) {
    int64_t token;
    memcpy(&token, prompt->tokens + index * sizeof token, sizeof token);
    return token;
}

static bool is_text(const Prompt *prompt, int64_t start, int64_t stop) {
    for (int modality = 0; modality < prompt->modalities; modality++)
        for (int64_t i = start; i < stop; i++)
            if (token_at(prompt, i) == prompt->placeholders[modality]) return false;
    return true;
}

static bool is_all(const Prompt *prompt, int64_t start, int64_t stop, int64_t token) {
    /* Equal to itself one token on. libc's memcmp has the widest vectors. */
    const char *run = prompt->tokens + start * sizeof token;
    return token_at(prompt, start) == token &&
           !memcmp(run, run + sizeof token, (stop - start - 1) * sizeof token);
}

static int64_t field(PyObject *run, Py_ssize_t index) {
    PyObject *number = PyErr_Occurred() ? NULL : PyTuple_GetItem(run, index);
    return number ? PyLong_AsLongLong(number) : -1;
}

static bool all_fit(Prompt *prompt, PyObject *runs, PyObject *placeholders) {
    PyObject *modality, *id;
    for (Py_ssize_t at = 0; PyDict_Next(placeholders, &at, &modality, &id);) {
        if (prompt->modalities == MOST_MODALITIES || PyErr_Occurred()) return false;
        prompt->placeholders[prompt->modalities++] = PyLong_AsLongLong(id);
    }
    int64_t done = 0;
    for (Py_ssize_t i = 0; i < PyList_Size(runs); i++) {
        PyObject *run = PyList_GetItem(runs, i);
        const int64_t start = field(run, 1), stop = field(run, 2);
        if (start < done || stop <= start || stop > prompt->count) return false;
        if (!(id = PyDict_GetItemWithError(placeholders, PyTuple_GetItem(run, 0)))) return false;
        if (!is_all(prompt, start, stop, PyLong_AsLongLong(id)) || !is_text(prompt, done, start))
            return false;
        done = stop;
    }
    return is_text(prompt, done, prompt->count);
}

PyObject *runs_fit(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3 || !PyList_Check(args[1]) || !PyDict_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "runs_fit takes token ids, a list and a dict");
    Py_buffer ids;
    if (PyObject_GetBuffer(args[0], &ids, PyBUF_SIMPLE)) return NULL;
    Prompt prompt = {.tokens = ids.buf, .count = ids.len / (Py_ssize_t)sizeof(int64_t)};
    const bool fit = all_fit(&prompt, args[1], args[2]);
    PyBuffer_Release(&ids);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(fit);
}
