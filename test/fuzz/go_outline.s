# As much of a Go program and of glibc as the supervisor reads. Real ones are too large to be seeds.
        .intel_syntax noprefix

        .macro function label
\label: cmp rsp, [r14 + 16]
        jbe 1f
        sub rsp, 32
        mov [rsp + 40], rax
        mov [rsp + 48], rbx
        call _start
        add rsp, 32
        ret
1:      call _start
        jmp \label
        .pushsection .gopclntab, 1
\label\()_name:
        .popsection
        .pushsection .gopclntab, 2
        .long \label - _start, \label\()_record - functions
        .popsection
        .pushsection .gopclntab, 3
\label\()_record:
        .long \label - _start, \label\()_name - names
        .popsection
        .endm

        .macro named name
        .pushsection .gopclntab, 1
        .asciz "\name"
        .popsection
        .endm

        .section .gopclntab, "a"
table:  .long 0xfffffff1
        .byte 0, 0, 1, 8
        .quad 4, 0, 0, names - table, functions - table - 1, 0, 0, functions - table
names:
        .subsection 2
functions:

        .text
        .globl _start
_start: ret
        function read
        named "crypto/tls.(*Conn).Read"
        function write
        named "crypto/tls.(*Conn).Write"
        function hello
        named "crypto/tls.(*serverHandshakeStateTLS13).processClientHello"
        function system_call
        named "syscall.write"
end:

# The two shapes of glibc's writes: a stub that takes its number from the stack, and a function too
# short for two probes.
        push 1
        call stub
        add rsp, 8
        ret
stub:   mov rax, [rsp + 8]
        syscall
        ret
        .p2align 4
brief:  mov eax, 1
        syscall
        ret
        .p2align 4
        mov edi, 1
        call brief
        ret

        .data
module: .quad table, names
        .org module + 176
        .quad _start

        .section .gopclntab
        .subsection 2
        .long end - _start, 0

        .section .note.GNU-stack, ""
