//! The seccomp filter, for the ways out that namespaces leave open.
//!
//! A Unix socket can be connected to through a read-only mount, a virtual machine's `vsock` belongs to no network
//! namespace, and the kernel's keyrings are the user's own everywhere.

use anyhow::bail;
use rustix::io::Errno;

/// One architecture's system call numbers, from the kernel's `audit.h` and `unistd.h`.
struct SyscallNumbers {
    architecture: u32,
    socket: u32,
    socketpair: u32,
    /// `add_key`, `request_key`, `keyctl`, `syslog`, `bpf`, `perf_event_open` and `userfaultfd`.
    refused: [u32; 7],
    /// `ptrace`, `process_vm_writev` and `pidfd_getfd`, by which the first process could be made to outlive the gateway.
    tampering: [u32; 3],
}

const X86_64: SyscallNumbers = SyscallNumbers {
    architecture: 0xc000_003e,
    socket: 41,
    socketpair: 53,
    refused: [248, 249, 250, 103, 321, 298, 323],
    tampering: [101, 311, 438],
};
const AARCH64: SyscallNumbers = SyscallNumbers {
    architecture: 0xc000_00b7,
    socket: 198,
    socketpair: 199,
    refused: [217, 218, 219, 116, 280, 241, 282],
    tampering: [117, 271, 438],
};

/// It makes sockets without `socket`.
const IO_URING_SETUP: u32 = 425;
/// From here on, x86-64 has the same calls under other numbers.
const FIRST_X32_CALL: u32 = 0x4000_0000;

const AF_UNIX: u32 = 1;
const AF_INET: u32 = 2;
const AF_INET6: u32 = 10;
const AF_NETLINK: u32 = 16;
const SOCK_STREAM: u32 = 1;
const SOCK_SEQPACKET: u32 = 5;
const SOCK_TYPE_MASK: u32 = 0xf;

// Offsets in `struct seccomp_data`. Of an argument, the lower half is read.
const CALL: u32 = 0;
const ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;
const SECOND_ARGUMENT: u32 = 24;

const LOAD: u16 = 0x20;
const AND: u16 = 0x54;
const JUMP_IF_EQUAL: u16 = 0x15;
const JUMP_IF_AT_LEAST: u16 = 0x35;
const RETURN: u16 = 0x06;

const ALLOW: u32 = 0x7fff_0000;
const KILL: u32 = 0x8000_0000;

/// `struct sock_filter`: the operation, how many instructions to skip if it holds and if not, and the operand.
type Instruction = (u16, u8, u8, u32);

/// What a filter lets through beyond the calls that every sandbox may make.
pub(super) struct SyscallAllowance {
    pub unix_sockets: bool,
    /// Debuggers. Safe only where the first process has made itself untraceable.
    pub tracing: bool,
}

/// The program in classic BPF, as `--seccomp` takes it.
pub(super) fn compiled(SyscallAllowance { unix_sockets, tracing }: SyscallAllowance) -> anyhow::Result<Vec<u8>> {
    let numbers = match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => X86_64,
        ("linux", "aarch64") if cfg!(target_endian = "little") => AARCH64,
        _ => bail!("a sandbox needs Linux on x86-64 or AArch64"),
    };
    // A 32-bit call has another number.
    let mut program = vec![plain(LOAD, ARCHITECTURE), (JUMP_IF_EQUAL, 1, 0, numbers.architecture), plain(RETURN, KILL)];
    program.extend([plain(LOAD, CALL), (JUMP_IF_AT_LEAST, 0, 1, FIRST_X32_CALL), fail(Errno::NOSYS)]);
    program.extend(when(IO_URING_SETUP, &[fail(Errno::NOSYS)]));
    let tampering = numbers.tampering.iter().filter(|_| !tracing);
    program.extend(numbers.refused.iter().chain(tampering).flat_map(|call| when(*call, &[fail(Errno::PERM)])));

    let families = [AF_INET, AF_INET6, AF_NETLINK].into_iter().chain(unix_sockets.then_some(AF_UNIX));
    program.extend(when(numbers.socket, &only(FIRST_ARGUMENT, u32::MAX, families)));
    if !unix_sockets {
        // Runtimes talk to their children through pairs. One half of a datagram pair could send to any path.
        let kinds = [SOCK_STREAM, SOCK_SEQPACKET].into_iter();
        program.extend(when(numbers.socketpair, &only(SECOND_ARGUMENT, SOCK_TYPE_MASK, kinds)));
    }
    program.push(plain(RETURN, ALLOW));

    let bytes = |(operation, if_so, if_not, operand): Instruction| {
        operation.to_ne_bytes().into_iter().chain([if_so, if_not]).chain(operand.to_ne_bytes())
    };
    Ok(program.into_iter().flat_map(bytes).collect())
}

fn plain(operation: u16, operand: u32) -> Instruction {
    (operation, 0, 0, operand)
}

fn fail(error: Errno) -> Instruction {
    plain(RETURN, 0x0005_0000 | error.raw_os_error().unsigned_abs())
}

/// `then` is short, and ends by returning.
fn when(value: u32, then: &[Instruction]) -> Vec<Instruction> {
    [&[(JUMP_IF_EQUAL, 0, then.len() as u8, value)], then].concat()
}

fn only(argument: u32, mask: u32, values: impl Iterator<Item = u32>) -> Vec<Instruction> {
    let allowed = values.flat_map(|value| when(value, &[plain(RETURN, ALLOW)]));
    [plain(LOAD, argument), plain(AND, mask)].into_iter().chain(allowed).chain([fail(Errno::ACCESS)]).collect()
}
