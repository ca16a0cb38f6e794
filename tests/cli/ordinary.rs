//! What ordinary programs do, which must work with no flags.

use crate::support::{PYTHON, Scene, on_both_hosts, on_every_scene};

/// The program passes, and Palisade has nothing to say.
#[track_caller]
fn passes_quietly(scene: &Scene, options: &[&str], argv: &[&str]) -> String {
    let ran = scene.palisade(["run"]).args(options).args(["--"]).args(argv).run().passed();
    assert_eq!(ran.stderr, "");
    ran.stdout
}

#[test]
fn multiprocessing_has_locks_pools_and_shared_memory_with_every_start_method() {
    let program = r#"
import multiprocessing
from multiprocessing import shared_memory

def bump(lock, name):
    with lock:
        memory = shared_memory.SharedMemory(name)
        memory.buf[0] += 1

if __name__ == "__main__":
    memory = shared_memory.SharedMemory(create=True, size=1)
    for method in "fork", "spawn", "forkserver":
        context = multiprocessing.get_context(method)
        lock = context.Lock()
        child = context.Process(target=bump, args=(lock, memory.name))
        child.start()
        child.join()
        with context.Pool(1) as pool:
            print(pool.map(abs, [-1, -2]), memory.buf[0])
    memory.unlink()
"#;
    on_every_scene(|scene| {
        scene.write("main.py", program);
        assert_eq!(passes_quietly(scene, &[], &[PYTHON, "main.py"]), "[1, 2] 1\n[1, 2] 2\n[1, 2] 3\n");
    });
}

#[test]
fn event_loops_and_their_children_work_in_every_network_mode() {
    let python = r#"
import asyncio
async def main():
    child = await asyncio.create_subprocess_exec("cat", stdin=-1, stdout=-1)
    print((await child.communicate(b"echo"))[0].decode())
asyncio.run(main())
"#;
    let node = "console.log(child_process.spawnSync('cat', { input: 'echo' }).stdout.toString())";
    on_every_scene(|scene| {
        for net in ["none", "loopback", "open"] {
            assert_eq!(passes_quietly(scene, &["--net", net], &[PYTHON, "-c", python]), "echo\n");
            assert_eq!(passes_quietly(scene, &["--net", net], &["node", "-e", node]), "echo\n");
        }
    });
}

#[test]
fn a_program_can_make_and_use_a_terminal() {
    let program = r#"
import os, pty, subprocess
master, slave = os.openpty()
by_name = os.open(os.ttyname(slave), os.O_RDWR | os.O_NOCTTY)
subprocess.run(["sh", "-c", "test -t 1 && echo one"], stdout=by_name, check=True)
print(os.read(master, 99).decode().strip(), flush=True)
pid, master = pty.fork()
if pid == 0:
    os.execlp("sh", "sh", "-c", "echo two > /dev/tty; read -r line")
print(os.read(master, 99).decode().strip())
"#;
    on_every_scene(|scene| assert_eq!(passes_quietly(scene, &[], &[PYTHON, "-c", program]), "one\ntwo\n"));
}

#[test]
fn a_terminal_that_cannot_become_the_controlling_one_is_named_with_its_flag() {
    let program = r#"
import fcntl, os, sys, termios
master, slave = os.openpty()
if os.fork() == 0:
    os.setsid()
    opened = os.open(os.ttyname(slave), os.O_RDWR)
    if sys.argv[1] == "asks":
        fcntl.ioctl(opened, termios.TIOCSCTTY, 0)
    os.open("/dev/tty", os.O_WRONLY)
else:
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"#;
    on_every_scene(|scene| {
        scene.program([PYTHON, "-c", program, "opens"]).run().passed();
        passes_quietly(scene, &[], &[PYTHON, "-c", program, "asks"]);
        passes_quietly(scene, &["--read", "/dev/pts"], &[PYTHON, "-c", program, "asks"]);
        passes_quietly(scene, &["--write", "/dev/pts"], &[PYTHON, "-c", program, "opens"]);
        if scene.host.has_namespaces() {
            passes_quietly(scene, &[], &[PYTHON, "-c", program, "opens"]);
        } else {
            scene.python(&[], program).args(["opens"]).run().failed().said("allow it with --write /dev/pts");
        }
    });
}

#[test]
fn descriptors_and_processes_have_their_usual_names() {
    let script = "set -e; echo out > /dev/stdout; echo err > /dev/stderr; echo more >> /dev/fd/1
        cat <(echo substituted) /dev/stdin; cat <<< here; sh -c 'grep -m1 -o stack /proc/self/maps; true'";
    on_every_scene(|scene| {
        // The harness's own pipe belongs to another user.
        let ran = scene
            .program(["sh", "-c", r#"echo in | "$0" run -- bash -c "$1""#])
            .args([scene.binary()])
            .args([script])
            .run()
            .passed();
        assert_eq!((&*ran.stdout, &*ran.stderr), ("out\nmore\nsubstituted\nin\nhere\nstack\n", "err\n"));
    });
}

#[test]
fn a_run_reaches_its_own_servers() {
    let program = r#"
import os, socket, tempfile
path = os.path.join(tempfile.mkdtemp(), "a-socket-with-a-name-of-ordinary-length.sock")
places = [(socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_INET, ("", 0)), (socket.AF_INET, ("localhost", 0)),
          (socket.AF_INET6, ("::1", 0)), (socket.AF_UNIX, path), (socket.AF_UNIX, "\0" + path)]
for family, address in places:
    with socket.create_server(address, family=family) as server, socket.socket(family) as client:
        client.connect(server.getsockname())
        client.sendall(b"x")
        print(server.accept()[0].recv(1).decode(), end="")
"#;
    let node = "const server = http.createServer((_, reply) => reply.end('served')).listen(0, async () => {
        console.log(await (await fetch(`http://localhost:${server.address().port}`)).text()); process.exit() })";
    on_every_scene(|scene| {
        assert_eq!(passes_quietly(scene, &[], &[PYTHON, "-c", program]), "xxxxxx");
        assert_eq!(passes_quietly(scene, &[], &["node", "-e", node]), "served\n");
    });
}

#[test]
fn a_coverage_tool_can_trace_its_own_child() {
    // What tarpaulin and debuggers do: fix the addresses, trace from the exec on, and plant a breakpoint.
    let tracer = r#"
#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **words) {
    if (count > 1) return 7;
    int status, child = fork();
    if (!child) {
        assert(personality(ADDR_NO_RANDOMIZE) != -1 && !ptrace(PTRACE_TRACEME, 0, 0, 0));
        execl(words[0], words[0], "traced", NULL);
    }
    assert(wait(&status) == child && WIFSTOPPED(status));
    char memory[32];
    sprintf(memory, "/proc/%d/mem", child);
    assert(open(memory, O_RDONLY) >= 0);
    assert(!ptrace(PTRACE_POKETEXT, child, main, ptrace(PTRACE_PEEKTEXT, child, main, 0)));
    assert(!ptrace(PTRACE_CONT, child, 0, 0) && wait(&status) == child);
    printf("%d", WEXITSTATUS(status));
}
"#;
    on_every_scene(|scene| {
        scene.write("tracer.c", tracer);
        passes_quietly(scene, &[], &["cc", "-no-pie", "tracer.c"]);
        assert_eq!(passes_quietly(scene, &[], &["./a.out"]), "7");
    });
}

#[test]
fn gcov_counts_and_the_sanitizers_report() {
    on_every_scene(|scene| {
        scene.write(
            "main.c",
            "#include <stdlib.h>\nint main(int count, char **words) { return count > 1 && !malloc(40); }\n",
        );
        scene.write("Makefile", "test:\n\tcc --coverage -fsanitize=address main.c -o main\n\t./main\n\tgcov main.c\n");
        assert!(passes_quietly(scene, &[], &["make", "test"]).contains("Lines executed:100.00%"));
        // The leak checker stops the program's threads by tracing them.
        scene.palisade(["run", "--", "./main", "leak"]).run().failed().said("40 byte(s) leaked");
    });
}

#[test]
fn cmake_configures_builds_and_tests() {
    let Some(cmake) = crate::support::tool("cmake") else { return };
    on_both_hosts(|scene| {
        scene.install(&cmake, "cmake");
        let path = scene.path_with("cmake/bin");
        let run = |words: &str| scene.palisade(["run", "--"]).args(words.split(' ')).env("PATH", &path).run().passed();
        scene.write("main.c", "int main(void) { return 0; }\n");
        scene.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\nadd_executable(main main.c)\nadd_test(runs main)\n",
        );
        for words in ["cmake -B build", "cmake --build build -j2"] {
            assert_eq!(run(words).stderr, "");
        }
        run("ctest --test-dir build").printed("100% tests passed");
    });
}

#[test]
fn the_home_directory_exists_by_any_name_with_nothing_granted_in_it() {
    on_both_hosts(|scene| {
        scene.write(scene.home.join("private"), "");
        scene.set_up("ln -s ../home ../outside/alias");
        for home in [&scene.home, &scene.outside.join("alias")] {
            let launch = scene.shell(&[], "cd && ! cat private && ! touch new").env("HOME", home);
            launch.env("XDG_CACHE_HOME", &scene.outside).env("XDG_STATE_HOME", &scene.outside).run().passed();
        }
        scene.set_up("cd && cat private && touch new");
    });
}
