/* Runs a command under the least that the kernel asks of a sandbox like ours: Landlock rules, and a seccomp filter
   that refuses one call. What this costs is the kernel's, and no launcher can save it. */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The rights over files of Landlock ABI 5, which older headers lack. */
enum { ALL = (1 << 16) - 1 };
enum { READ = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR };

static void allow(int ruleset, const char *path, __u64 rights) {
    struct landlock_path_beneath_attr rule = {.allowed_access = rights, .parent_fd = open(path, O_PATH | O_CLOEXEC)};
    if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0)
        err(1, "%s", path);
}

int main(int count, char **words) {
    struct landlock_ruleset_attr handled = {.handled_access_fs = ALL};
    int ruleset = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (count < 2 || ruleset < 0)
        errx(1, "this needs a command, and Linux 6.10");
    allow(ruleset, "/usr", READ);
    allow(ruleset, "/etc", READ);
    allow(ruleset, ".", ALL);

    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mount, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {.len = sizeof steps / sizeof *steps, .filter = steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || syscall(SYS_landlock_restrict_self, ruleset, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
        err(1, "confining");
    execvp(words[1], words + 1);
    err(127, "%s", words[1]);
}
