/* Turns what LLVM has to say into the thread's error text. */
#include "llvm/internal.h"

#include <string.h>

int jm_llvm_fail(int error, const char *name, const char *what, char *message)
{
    /* One line of it: runs of white space become a space, and carets point at nothing. */
    char line[JM_ERROR_SIZE / 2];
    size_t used = 0;
    for (const char *at = message ? message : ""; *at && used + 1 < sizeof line; at++) {
        if (!strchr(" \t\r\n^", *at))
            line[used++] = *at;
        else if (used > 0 && line[used - 1] != ' ')
            line[used++] = ' ';
    }
    line[used > 0 && line[used - 1] == ' ' ? used - 1 : used] = '\0';
    LLVMDisposeMessage(message);
    return jm_fail(error, "%.200s %s: %s", name, what, line);
}

void jm_llvm_note(LLVMDiagnosticInfoRef diagnostic, void *job)
{
    jm_job *self = job;
    if (!self->complaint && LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError)
        self->complaint = LLVMGetDiagInfoDescription(diagnostic);
}
