/*
 * The overwritten instructions move to a trampoline, which then jumps to the rest of the function.
 * All jumps are absolute, so success depends on the function's code alone, and not on what is
 * mapped near it. Only what compilers put in a prologue is understood, and all else is refused.
 */
#include "component/base/patch.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TRAMPOLINE_BYTES = 256 };

static void emit(unsigned char **to, const void *code, size_t bytes)
{
    memcpy(*to, code, bytes);
    *to += bytes;
}

/*
 * Each processor has these three. move() writes the equivalent of the instruction at `from`, and
 * returns that instruction's length, or 0 if it cannot.
 */
#if defined(__x86_64__)

enum { JUMP_BYTES = 15 };

static size_t landing_pad_bytes(const unsigned char *function)
{
    return memcmp(function, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0; /* endbr64 */
}

static void emit_jump(unsigned char **to, const void *target)
{
    emit(to, "\x3e\xff\x25\0\0\0\0", 7); /* notrack jmp *0(%rip) */
    emit(to, &target, sizeof target);
}

/* Of a ModRM byte, with its SIB byte and displacement. */
static size_t operand_bytes(const unsigned char *modrm)
{
    unsigned mode = *modrm >> 6;
    bool has_sib = mode != 3 && (*modrm & 7) == 4;
    bool has_no_base = mode == 0 && (modrm[has_sib] & 7) == 5;

    return 1 + has_sib + (mode == 1 ? 1 : mode == 2 || has_no_base ? 4 : 0);
}

/* A 64-bit lea or load that is relative to %rip builds the address in its own destination. */
static size_t move_relative(unsigned char **to, const unsigned char *from)
{
    enum { LENGTH = 7 };
    unsigned char low = from[2] >> 3 & 7;
    unsigned char high = from[0] >> 2 & 1;
    int32_t displacement;

    if ((from[0] & 0xf8) != 0x48 || (from[1] != 0x8b && from[1] != 0x8d)) {
        return 0;
    }
    memcpy(&displacement, from + 3, sizeof displacement);
    uintptr_t address = (uintptr_t)from + LENGTH + (uintptr_t)(intptr_t)displacement;
    emit(to, (unsigned char[]){0x48 | high, 0xb8 | low}, 2); /* movabs */
    emit(to, &address, sizeof address);
    if (from[1] == 0x8b) {
        emit(to, (unsigned char[]){0x48 | high << 2 | high, 0x8b, 0x44 | low << 3, 0x20 | low, 0},
             5);
    }
    return LENGTH;
}

static size_t move(unsigned char **to, const unsigned char *from)
{
    /* sub, xor, cmp, movslq, test, mov and lea */
    static const unsigned char plain[] = {0x29, 0x31, 0x33, 0x39, 0x3b,
                                          0x63, 0x85, 0x89, 0x8b, 0x8d};
    bool is_narrow = from[0] == 0x66;
    const unsigned char *at = from + (is_narrow || from[0] == 0x64); /* or %fs */
    size_t immediate = 0;

    at += (*at & 0xf0) == 0x40; /* REX */
    unsigned char opcode = *at++;
    if (opcode == 0x80 || opcode == 0x83) {
        immediate = 1;
    } else if ((opcode == 0x81 || opcode == 0xc7) && !is_narrow) {
        immediate = 4;
    } else if (opcode == 0x0f && *at == 0x6e) { /* movq to a vector */
        at++;
    } else if ((opcode & 0xf8) == 0x50) { /* push */
        emit(to, from, (size_t)(at - from));
        return (size_t)(at - from);
    } else if (!memchr(plain, opcode, sizeof plain)) {
        return 0;
    }
    if ((*at & 0xc7) == 0x05) {
        return move_relative(to, from);
    }
    size_t length = (size_t)(at - from) + operand_bytes(at) + immediate;
    emit(to, from, length);
    return length;
}

#elif defined(__aarch64__)

enum { JUMP_BYTES = 16, SCRATCH = 16 };

/* mprotect() takes the patched pages out of branch target identification. */
static size_t landing_pad_bytes(const unsigned char *function)
{
    (void)function;
    return 0;
}

/* Loads the number that follows the next instruction, which must jump. */
static void emit_literal(unsigned char **to, uint32_t destination, uint32_t next, uintptr_t number)
{
    emit(to, (uint32_t[]){0x58000040 | destination, next}, 8);
    emit(to, &number, sizeof number);
}

static void emit_jump(unsigned char **to, const void *target)
{
    emit_literal(to, SCRATCH, 0xd61f0000 | SCRATCH << 5, (uintptr_t)target); /* br */
}

static size_t move(unsigned char **to, const unsigned char *from)
{
    uint32_t code;

    memcpy(&code, from, sizeof code);
    bool is_hint = (code & 0xfffff01f) == 0xd503201f;
    bool may_branch = (code & 0x1c000000) == 0x14000000 && !is_hint;
    bool loads_literal = (code & 0x3b000000) == 0x18000000;
    if (may_branch || loads_literal || (code & 31) == SCRATCH) {
        return 0;
    }
    if ((code & 0x1f000000) == 0x10000000) { /* adr, or by pages adrp */
        intptr_t offset = (intptr_t)((int32_t)(code << 8) >> 13) * 4 + (code >> 29 & 3);
        uintptr_t unit = code >> 31 ? 4096 : 1;
        emit_literal(to, code & 31, 0x14000003, /* b */
                     ((uintptr_t)from / unit + (uintptr_t)offset) * unit);
    } else {
        emit(to, &code, sizeof code);
    }
    return sizeof code;
}

#else

enum { JUMP_BYTES = 1 };

static size_t landing_pad_bytes(const unsigned char *function)
{
    (void)function;
    return 0;
}

static void emit_jump(unsigned char **to, const void *target)
{
    (void)to;
    (void)target;
}

static size_t move(unsigned char **to, const unsigned char *from)
{
    (void)to;
    (void)from;
    return 0;
}

#endif

_Static_assert((int)JUMP_BYTES <= (int)ZS_PATCH_MOST_BYTES, "a patch saves what it overwrites");

/* The pages stay executable, since other threads may be in their other functions. */
static bool overwrite(unsigned char *at, const unsigned char *code)
{
    unsigned char *page = at - (uintptr_t)at % (uintptr_t)sysconf(_SC_PAGESIZE);
    size_t bytes = (size_t)(at - page) + JUMP_BYTES + 1; /* with where the trampoline returns */

    if (mprotect(page, bytes, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
        return false;
    }
    memcpy(at, code, JUMP_BYTES);
    __builtin___clear_cache((char *)at, (char *)at + JUMP_BYTES);
    mprotect(page, bytes, PROT_READ | PROT_EXEC);
    return true;
}

static bool fill_trampoline(unsigned char *trampoline, const unsigned char *function,
                            const unsigned char *end)
{
    size_t moved = landing_pad_bytes(function);
    unsigned char *to = trampoline;

    emit(&to, function, moved);
    while (function + moved < end) {
        size_t length = move(&to, function + moved);
        if (length == 0) {
            return false;
        }
        moved += length;
    }
    emit_jump(&to, function + moved);
    __builtin___clear_cache((char *)trampoline, (char *)to);
    return true;
}

const char *zs_patch_apply(zs_patch_t *patch, void *function, void *wrapper)
{
    unsigned char *trampoline =
        mmap(NULL, TRAMPOLINE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unsigned char jump[ZS_PATCH_MOST_BYTES];
    unsigned char *to = jump;
    const char *why = NULL;

    if (trampoline == MAP_FAILED) {
        return "out of memory";
    }
    patch->original = trampoline;
    patch->at = (unsigned char *)function + landing_pad_bytes(function);
    memcpy(patch->saved, patch->at, JUMP_BYTES);
    emit_jump(&to, wrapper);
    if (!fill_trampoline(trampoline, function, patch->at + JUMP_BYTES)) {
        why = "it begins with a breakpoint, or with code that zshard does not know";
    } else if (mprotect(trampoline, TRAMPOLINE_BYTES, PROT_READ | PROT_EXEC) != 0 ||
               !overwrite(patch->at, jump)) {
        why = "the system forbids changing code";
    }
    if (why) {
        munmap(trampoline, TRAMPOLINE_BYTES);
    }
    return why;
}

void zs_patch_remove(zs_patch_t *patch)
{
    if (overwrite(patch->at, patch->saved)) {
        munmap(patch->original, TRAMPOLINE_BYTES);
    }
}
