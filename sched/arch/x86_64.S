/* x86_64.S: the context switch. A saved context is, upwards from its stack pointer: the floating-point
 * control word, r15, r14, r13, r12, rbx, rbp and the return address. arch.h describes the same layout. */
#define MXCSR_CONTROL 0xffc0

    .text

/* struct m *arch_switch(void **save, void *sp, struct m *m) */
    .globl arch_switch
    .hidden arch_switch
    .type arch_switch, @function
    .p2align 6
arch_switch:
    .cfi_startproc
    .irp reg, rbp, rbx, r12, r13, r14, r15
    push %\reg
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %\reg, 0
    .endr
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    stmxcsr (%rsp)
    fnstcw 4(%rsp)
    mov (%rsp), %eax
    movzwl 4(%rsp), %ecx
    mov %rsp, %r8
    mov %rsi, %rsp
    /* From this store on, another thread may run on the old stack. */
    mov %r8, (%rdi)
    /* Loading the control registers is slow, and they rarely differ. */
    xor (%rsp), %eax
    and $MXCSR_CONTROL, %eax
    xor 4(%rsp), %cx
    or %ecx, %eax
    jnz .Lload_control
.Lrestore:
    .cfi_remember_state
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    .irp reg, r15, r14, r13, r12, rbx, rbp
    pop %\reg
    .cfi_adjust_cfa_offset -8
    .endr
    mov %rdx, %rax
    ret
.Lload_control:
    .cfi_restore_state
    ldmxcsr (%rsp)
    fldcw 4(%rsp)
    jmp .Lrestore
    .cfi_endproc
    .size arch_switch, . - arch_switch

/* void arch_resume(void *sp, struct m *m) */
    .globl arch_resume
    .hidden arch_resume
    .type arch_resume, @function
arch_resume:
    mov %rdi, %rsp
    mov %rsi, %rdx
    jmp .Lload_control
    .size arch_resume, . - arch_resume

/* Where a new stack's first switch returns to. Unwinders stop here. */
    .globl arch_entry
    .hidden arch_entry
    .type arch_entry, @function
arch_entry:
    .cfi_startproc
    .cfi_undefined %rip
    mov %rax, %rdi
    call stack_main
    ud2
    .cfi_endproc
    .size arch_entry, . - arch_entry

    .section .note.GNU-stack, "", @progbits
