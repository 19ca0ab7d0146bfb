#include "export/json.h"

#include "base/list.h"
#include "base/text.h"

#include <string.h>

json_t *json_text(const char *text)
{
    SCOPED_MEMORY char *valid = text ? text_valid_utf8(text) : NULL;

    return valid ? must(json_string_nocheck(valid)) : NULL;
}

char *json_line(const json_t *value)
{
    char *line = must(json_dumps(value, JSON_ON_ONE_LINE));
    const size_t length = strlen(line);

    line = must(realloc(line, length + sizeof("\n")));
    memcpy(line + length, "\n", sizeof("\n"));
    return line;
}

void json_print(json_t *value)
{
    SCOPED_MEMORY char *line = json_line(must(value));

    fputs(line, stdout);
    json_decref(value);
}
