/* A patched function reaches its wrapper, and still works through its trampoline. */
#include "component/base/patch.h"
#include "test/support/unit.h"

typedef long function_t(long);

__attribute__((used, visibility("hidden"))) long addend = 40;

/* Each adds `addend` to its argument, after a prologue of the kind that its name says. */
__attribute__((visibility("hidden"))) function_t with_frame, with_address, with_load, with_branch;

#if defined(__x86_64__)
__asm__(".pushsection .text\n"
        "with_frame: endbr64; push %r15; mov %rdi, %r15; push %rbx; sub $0x88, %rsp\n"
        "  mov %r15, 8(%rsp); mov 8(%rsp), %rax; add addend(%rip), %rax\n"
        "  add $0x88, %rsp; pop %rbx; pop %r15; ret\n"
        "with_address: lea addend(%rip), %r9; mov %fs:0x28, %rax; mov (%r9), %rax\n"
        "  add %rdi, %rax; ret\n"
        "with_load: push %r12; push %r13; mov addend(%rip), %r12; mov addend(%rip), %r13\n"
        "  lea (%r12, %r13), %rax; shr %rax; add %rdi, %rax; pop %r13; pop %r12; ret\n"
        "with_branch: test %rdi, %rdi; jz 1f; 1: mov addend(%rip), %rax; add %rdi, %rax; ret\n"
        ".popsection");
#elif defined(__aarch64__)
__asm__(".pushsection .text\n.balign 4\n"
        "with_frame: hint 25; stp x29, x30, [sp, -32]!; mov x29, sp; str x0, [sp, 16]\n"
        "  adrp x1, addend; ldr x1, [x1, :lo12:addend]; ldr x0, [sp, 16]; add x0, x0, x1\n"
        "  ldp x29, x30, [sp], 32; hint 29; ret\n"
        "with_address: adrp x9, addend; adr x10, with_frame; add x9, x9, :lo12:addend\n"
        "  ldr x1, [x9]; adr x11, with_frame; add x0, x0, x1; add x0, x0, x10; sub x0, x0, x11\n"
        "  ret\n"
        "with_load: hint 34; adrp x1, addend; ldr x1, [x1, :lo12:addend]; add x0, x0, x1; ret\n"
        "with_branch: cbz x0, 1f; 1: adrp x1, addend; ldr x1, [x1, :lo12:addend]\n"
        "  add x0, x0, x1; ret\n"
        ".popsection");
#else
#define HAS_NO_PATCHES
#endif

static zs_patch_t patch;

static long wrapper(long argument)
{
    return 1000 + ((function_t *)patch.original)(argument);
}

#ifndef HAS_NO_PATCHES
START_TEST(a_wrapper_gets_every_call_until_it_is_removed)
{
    function_t *volatile function = (function_t *[]){with_frame, with_address, with_load}[_i];

    ck_assert_pstr_eq(zs_patch_apply(&patch, function, wrapper), NULL);
    ck_assert_int_eq(function(2), 1042);
    zs_patch_remove(&patch);
    ck_assert_int_eq(function(2), 42);
}
END_TEST

START_TEST(a_branch_is_refused_and_left_alone)
{
    function_t *volatile function = with_branch;

    ck_assert_ptr_nonnull(zs_patch_apply(&patch, function, wrapper));
    ck_assert_int_eq(function(2), 42);
}
END_TEST
#endif

START_TEST(an_unknown_instruction_is_refused)
{
    /* A breakpoint on x86, and a call on Arm. */
    unsigned char code[32] = {0xcc, 0, 0, 0x94};

    ck_assert_ptr_nonnull(zs_patch_apply(&patch, code, wrapper));
    ck_assert_int_eq(code[0], 0xcc);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("patch");
    TCase *tests = tcase_create("patch");

#ifndef HAS_NO_PATCHES
    tcase_add_loop_test(tests, a_wrapper_gets_every_call_until_it_is_removed, 0, 3);
    tcase_add_test(tests, a_branch_is_refused_and_left_alone);
#endif
    tcase_add_test(tests, an_unknown_instruction_is_refused);
    suite_add_tcase(suite, tests);
    return suite;
}
