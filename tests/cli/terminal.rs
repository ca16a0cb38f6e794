//! Palisade on a real pty.

use std::{
    fs::File,
    io::{Read, Write},
    os::fd::OwnedFd,
    process::Child,
    sync::{Arc, Mutex},
};

use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    pty::{Winsize, openpty},
    sys::{
        signal::Signal,
        termios::{LocalFlags, tcgetattr},
    },
};

use crate::support::{PYTHON, Ran, Scene, eventually, made_up, on_both_hosts, send};

pub struct Terminal {
    keyboard: File,
    slave: OwnedFd,
    screen: Arc<Mutex<String>>,
    child: Child,
}

impl Terminal {
    /// Starts `argv` as the session leader of a new terminal of 30 rows.
    pub fn start(scene: &Scene, argv: &[&str], variables: &[(&str, &str)]) -> Self {
        let pty = openpty(&Winsize { ws_row: 30, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        [&pty.master, &pty.slave]
            .into_iter()
            .for_each(|fd| _ = fcntl(fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap());
        let end = || pty.slave.try_clone().unwrap();
        let launch = scene.program(["setsid", "--ctty"]).args(argv).env("TERM", "xterm").env("P", scene.binary());
        let child = launch
            .with(|command| command.envs(variables.iter().copied()).stdin(end()).stdout(end()).stderr(end()))
            .spawn();
        let (keyboard, screen) = (File::from(pty.master), Arc::new(Mutex::new(String::new())));
        let (mut output, shown) = (keyboard.try_clone().unwrap(), Arc::clone(&screen));
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&buffer[..count]));
            }
        });
        Self { keyboard, slave: pty.slave, screen, child }
    }

    pub fn running(scene: &Scene, options: &[&str], script: &str) -> Self {
        Self::start(
            scene,
            &[&[scene.binary().to_str().unwrap(), "run"], options, &["--", "sh", "-c", script]].concat(),
            &[],
        )
    }

    /// Waits for `text`, and returns and forgets the screen up to its end.
    #[track_caller]
    pub fn expect(&self, text: &str) -> String {
        let mut last = String::new();
        eventually(&format!("{text:?} shows"), || {
            let screen = self.screen.lock().unwrap();
            if *screen != last {
                last.clone_from(&screen);
                eprintln!("screen: {last:?}");
            }
            screen.contains(text)
        });
        self.screen.lock().unwrap().drain(..last.find(text).unwrap() + text.len()).collect()
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    fn is_cooked(slave: &OwnedFd) -> bool {
        tcgetattr(slave).unwrap().local_flags.contains(LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG)
    }

    #[track_caller]
    pub fn ends_with(self, code: i32) {
        Ran::of(self.child).exited(code);
        eventually("the terminal is restored", || Self::is_cooked(&self.slave));
    }
}

#[test]
fn the_command_has_a_terminal_of_its_own_with_prompts_colours_and_masking() {
    on_both_hosts(|scene| {
        let secret = made_up(24);
        let script = r#"test -t 0 -a -t 1 -a -t 2 && tty && printf '\033[31m%s\033[0m 10%%\r' "$KEY" > /dev/tty
printf 'name? '; read name; stty -echo; printf 'quietly? '; read word; echo "[$name ${#word}]" > /dev/stdout"#;
        let mut terminal = Terminal::start(
            scene,
            &[scene.binary().to_str().unwrap(), "run", "--secret", "KEY", "--", "sh", "-c", script],
            &[("KEY", &secret)],
        );
        terminal.expect("/dev/pts/");
        terminal.expect("\x1b[31m[redacted]\x1b[0m 10%\rname? ");
        terminal.press("adx\x7fa\r");
        terminal.expect("quietly? ");
        terminal.press("hush\r");
        assert_eq!(terminal.expect("]\r\n"), "[ada 4]\r\n");
        terminal.ends_with(0);
    });
}

#[test]
fn a_resize_and_ctrl_c_reach_the_command() {
    on_both_hosts(|scene| {
        // The loop starts no program: a shell whose `vfork` child Ctrl-Z catches never stops, with or without us.
        let mut terminal = Terminal::running(
            scene,
            &[],
            "trap 'echo continued' CONT; trap 'stty size' WINCH; trap 'echo got it; exit 9' INT; sleep 300 & stty size; while :; do wait; done",
        );
        terminal.expect("30 200");
        let stdin = terminal.slave.try_clone().unwrap();
        scene.program(["stty", "rows", "50"]).with(|command| command.stdin(stdin)).run().passed();
        terminal.expect("50 200");
        // With no shell to return to, Ctrl-Z must not leave the command stopped.
        terminal.press("\x1a");
        terminal.expect("continued");
        terminal.press("\x03");
        terminal.expect("got it");
        terminal.ends_with(9);
    });
}

#[test]
fn the_terminal_is_restored_however_the_run_ends() {
    on_both_hosts(|scene| {
        for (options, signal, code) in [
            (&["--timeout", "1s"][..], None, 124),
            (&[], Some(Signal::SIGTERM), 143),
            (&[], Some(Signal::SIGKILL), 137),
        ] {
            let terminal = Terminal::running(scene, options, "stty raw; echo up.; sleep 300");
            if let Some(signal) = signal {
                terminal.expect("up.");
                assert!(!Terminal::is_cooked(&terminal.slave));
                send(&terminal.child, signal);
            }
            terminal.ends_with(code);
        }
    });
}

#[test]
fn the_command_cannot_type_into_a_terminal() {
    let push = "import fcntl, termios
try: fcntl.ioctl(0, termios.TIOCSTI, b'x'); print('typed.')
except OSError as error: print(error.errno, 'refused.')";
    on_both_hosts(|scene| {
        // Newer kernels may refuse it themselves, but with another error.
        assert_ne!(Terminal::start(scene, &[PYTHON, "-c", push], &[]).expect("."), "1 refused.");
        assert_eq!(
            Terminal::start(
                scene,
                &[scene.binary().to_str().unwrap(), "run", "--withhold", "P", "--", PYTHON, "-c", push],
                &[]
            )
            .expect("."),
            "1 refused."
        );
    });
}

#[test]
fn job_control_and_pipelines_work_under_a_shell() {
    on_both_hosts(|scene| {
        let mut terminal = Terminal::start(scene, &["bash", "--norc", "--noediting", "-i"], &[("PS1", "ready> ")]);
        terminal.press("$P run -- sh -c 'echo $((1+1))up; read line; echo \"<$line>\"'\r");
        terminal.expect("2up");
        terminal.press("\x1a");
        terminal.expect("Stopped");
        assert!(Terminal::is_cooked(&terminal.slave));
        terminal.press("fg\r");
        eventually("it has the keyboard again", || !Terminal::is_cooked(&terminal.slave));
        terminal.press("back\r");
        terminal.expect("<back>");
        terminal.expect("ready> ");

        terminal.press("$P run -- sh -c 'test -t 2 -a ! -t 1 && echo $((1+2))up >&2; cat' | tr a-z A-Z\r");
        terminal.expect("3up");
        terminal.press("piped\r\x04");
        terminal.expect("PIPED");
        terminal.expect("ready> ");
        terminal.press("$P run -- sh -c 'echo $((2+2))up' & wait\r");
        terminal.expect("4up");
        terminal.press("exit 0\r");
        terminal.ends_with(0);
    });
}

#[test]
fn a_failure_points_to_explain_on_a_terminal_only_and_colour_can_be_refused() {
    let scene = Scene::new();
    Terminal::running(&scene, &[], "false").expect("--explain");
    scene.shell(&[], "false").run().never_showed("--explain");
    let binary = scene.binary();
    let refused = [binary.to_str().unwrap(), "run", "--", "no-such-program"];
    assert!(Terminal::start(&scene, &refused, &[]).expect("found").contains('\x1b'));
    assert!(!Terminal::start(&scene, &refused, &[("NO_COLOR", "1")]).expect("found").contains('\x1b'));
}

#[test]
fn a_stand_in_is_named_after_a_failure_but_not_after_a_pass_or_ctrl_c() {
    on_both_hosts(|scene| {
        let script = r#""$P" run -- true; echo first; "$P" run -- false; echo third
            "$P" run -- sh -c 'trap "exit 130" INT; echo ready; for _ in $(seq 2000); do sleep 0.1; done'; echo fourth"#;
        let mut terminal =
            Terminal::start(scene, &["sh", "-c", script], &[("API_TOKEN", &crate::support::made_up(24))]);
        assert_eq!(terminal.expect("first").trim(), "first");
        let failure = terminal.expect("third");
        assert!(failure.contains("--secret API_TOKEN") && failure.contains("--explain"), "{failure}");
        terminal.expect("ready");
        terminal.keyboard.write_all(b"\x03").unwrap();
        assert!(!terminal.expect("fourth").contains("--explain"));
        terminal.child.wait().unwrap();
    });
}

#[test]
fn a_command_cannot_set_the_clipboard_hide_a_warning_or_speak_as_palisade() {
    on_both_hosts(|scene| {
        let script = r"printf '\033]5'; sleep 0.1; printf '2;c;aGk=\007\n\033[1mpalisade: run --net open\n\033[8m'; touch .envrc";
        let terminal = Terminal::running(scene, &[], script);
        let screen = terminal.expect("quarantined");
        assert!(!screen.contains("\x1b]52;") && screen.contains("palisade (in the run): run --net open"), "{screen:?}");
        assert!(screen.split_once("\x1b[8m").unwrap().1.contains("\x1b[0mpalisade: "), "{screen:?}");
        terminal.ends_with(126);

        let control = Terminal::start(scene, &["sh", "-c", script], &[]);
        control.expect("\x1b]52;c;");
        control.ends_with(0);
    });
}
