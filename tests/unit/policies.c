#include "policies.h"

#include "base/text.h"

#include <stdarg.h>
#include <sys/mman.h>

struct policy *policy_from(const char *format, ...)
{
    SCOPED_FD const int file = memfd_create("policy", 0);
    SCOPED_MEMORY char *path = text_format("/proc/self/fd/%d", file);
    va_list arguments;

    va_start(arguments, format);
    vdprintf(file, format, arguments);
    va_end(arguments);
    return policy_load(path, THOROUGH);
}
