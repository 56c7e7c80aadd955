/*
 * A recursive-descent parser that emits code as it goes.
 *
 *     sum     = product { ("+" | "-") product }
 *     product = factor { ("*" | "/") factor }
 *     factor  = { "+" | "-" } ( number | "x" | "(" sum ")" )
 */
#include "parse.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Bounds the stack of the parser, and that of the code it makes. */
enum { MAX_DEPTH = 100 };

struct parser {
    const char *at;
    const char *cause;
    unsigned depth;
    const struct emitter *emitter;
    struct code *code;
};

static bool fail(struct parser *parser, const char *cause)
{
    parser->cause = cause;
    return false;
}

/* Skips white space, then token if that comes next. */
static bool take(struct parser *parser, const char *token)
{
    while (isspace((unsigned char)*parser->at))
        parser->at++;
    const size_t length = strlen(token);
    if (strncmp(parser->at, token, length) != 0)
        return false;
    parser->at += length;
    return true;
}

static bool take_minus(struct parser *parser)
{
    return take(parser, "-") || take(parser, "−");
}

/* Explains why the text goes on, or ends, where an operator or a closing parenthesis belongs. */
static bool fail_after_operand(struct parser *parser)
{
    const unsigned char next = (unsigned char)*parser->at;
    if (next == '\0')
        return fail(parser, "a '(' is never closed");
    if (next == ')')
        return fail(parser, "this ')' has no '('");
    if (next == ',')
        return fail(parser, "numbers take no comma; write decimals as 1.5");
    if (next == '(' || isalpha(next))
        return fail(parser, "an operator is missing; write products as 2*x");
    return fail(parser, "expected one of the operators + - * /");
}

static bool parse_number(struct parser *parser)
{
    char *end = NULL;
    const double value = strtod(parser->at, &end);
    if (end == parser->at)
        return fail(parser, "expected a number, x or '('");
    if (isinf(value))
        return fail(parser, "the number is too large");
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    parser->emitter->constant(parser->code, bits);
    parser->at = end;
    return true;
}

static bool parse_variable(struct parser *parser)
{
    if (tolower((unsigned char)parser->at[0]) != 'x' || isalnum((unsigned char)parser->at[1]))
        return fail(parser, "unknown name; the only variable is x, and there are no functions");
    parser->emitter->variable(parser->code);
    parser->at++;
    return true;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it. */

static bool parse_sum(struct parser *parser);

static bool parse_operand(struct parser *parser)
{
    if (!take(parser, "("))
        return isalpha((unsigned char)*parser->at) ? parse_variable(parser) : parse_number(parser);
    if (++parser->depth > MAX_DEPTH)
        return fail(parser, "parentheses are nested too deeply");
    if (!parse_sum(parser))
        return false;
    parser->depth--;
    return take(parser, ")") || fail_after_operand(parser);
}

static bool parse_factor(struct parser *parser)
{
    bool negative = false;
    for (;;) {
        if (take_minus(parser))
            negative = !negative;
        else if (!take(parser, "+"))
            break;
    }
    if (!parse_operand(parser))
        return false;
    if (negative)
        parser->emitter->negate(parser->code);
    if (take(parser, "^") || take(parser, "**"))
        return fail(parser, "there are no powers; write x*x");
    return true;
}

/* Parses a right operand, and combines the value so far with it. */
static bool parse_right(struct parser *parser, enum operation operation,
                        bool (*parse_part)(struct parser *))
{
    parser->emitter->push(parser->code);
    if (!parse_part(parser))
        return false;
    parser->emitter->combine(parser->code, operation);
    return true;
}

static bool parse_product(struct parser *parser)
{
    bool good = parse_factor(parser);
    while (good) {
        if (take(parser, "*") || take(parser, "×"))
            good = parse_right(parser, MULTIPLY, parse_factor);
        else if (take(parser, "/") || take(parser, "÷"))
            good = parse_right(parser, DIVIDE, parse_factor);
        else
            break;
    }
    return good;
}

static bool parse_sum(struct parser *parser)
{
    bool good = parse_product(parser);
    while (good) {
        if (take(parser, "+"))
            good = parse_right(parser, ADD, parse_product);
        else if (take_minus(parser))
            good = parse_right(parser, SUBTRACT, parse_product);
        else
            break;
    }
    return good;
}

/* NOLINTEND(misc-no-recursion) */

bool parse(const char *text, const struct emitter *emitter, struct code *code,
           struct syntax_error *error)
{
    struct parser parser = {.at = text, .emitter = emitter, .code = code};
    emitter->enter(code);
    const bool good = parse_sum(&parser) && (*parser.at == '\0' || fail_after_operand(&parser));
    emitter->leave(code);
    *error = (struct syntax_error){parser.cause, parser.at};
    return good;
}
