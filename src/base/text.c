/* The rules by which users' strings are cleaned and read. None depends on the locale. */
#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* The length of the character at text, or 0 if that is not the shortest UTF-8 for one. */
static size_t decode_utf8(const unsigned char *text, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *character = text[0];
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    *character &= 0x7fU >> length;
    for (size_t index = 1; index < length; index++) {
        if ((text[index] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (text[index] & 0x3fU);
    }
    bool surrogate = *character >= 0xd800 && *character <= 0xdfff;
    return *character < least[length] || *character > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0);
}

size_t jm_text_clean(char *clean, size_t capacity, const char *text, const char *forbidden)
{
    size_t used = 0;
    while (*text) {
        if (*text >= ' ' && *text <= '~' && !*forbidden &&
            used + 1 < capacity) { /* the usual case */
            clean[used++] = *text++;
            continue;
        }
        uint32_t character;
        size_t length = decode_utf8((const unsigned char *)text, &character);
        bool keep = length != 0 && !is_control(character) && !strchr(forbidden, *text);
        size_t written = keep ? length : 1;
        if (used + written >= capacity)
            break;
        memcpy(clean + used, keep ? text : "_", written);
        used += written;
        text += length ? length : 1;
    }
    clean[used] = '\0';
    return used;
}

bool jm_text_next_word(const char **rest, jm_word *word)
{
    static const char separators[] = ", \t\r\n";
    word->start = *rest + strspn(*rest, separators);
    word->length = strcspn(word->start, separators);
    *rest = word->start + word->length;
    return word->length > 0;
}

bool jm_text_spells(jm_word word, const char *known)
{
    for (size_t index = 0; index < word.length; index++) {
        char letter = word.start[index];
        if ((letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter) != known[index])
            return false;
    }
    return known[word.length] == '\0';
}
