//! Ruby, Perl, PHP, .NET, Elixir and the JVM: what their profiles show of the home, and what they keep back.

use crate::support::{installed, made_up, on_both_hosts, without_namespaces};

const GEMSPEC: &str = "Gem::Specification.new('greeter', '1.0') do |gem|
  gem.summary = gem.author = 'a test'
  gem.files = ['lib/greeter.rb']
  gem.executables = ['greet']
end";

#[test]
fn a_users_gem_runs_and_an_install_adds_gems_for_this_workspace_alone() {
    if !installed("ruby") {
        return;
    }
    on_both_hosts(|scene| {
        scene.write("greeter.gemspec", GEMSPEC);
        scene.write("lib/greeter.rb", "puts 'the first version'");
        scene.write("bin/greet", "require 'greeter'");
        let gems = scene.set_up("gem build -q greeter.gemspec > /dev/null; ruby -e 'print Gem.user_dir'").stdout;
        scene.set_up("gem install --local --user-install --no-document greeter-1.0.gem");
        let greet = || scene.palisade(["run", "--", "greet"]).env("PATH", format!("{gems}/bin:/usr/bin:/bin")).run();
        greet().passed().printed("the first version");

        scene.write("greeter.gemspec", GEMSPEC.replace("1.0", "2.0"));
        scene.write("lib/greeter.rb", "puts 'the second version'");
        let install = "gem build greeter.gemspec && gem install --local --no-document greeter-2.0.gem";
        scene.shell(&["--install"], install).run().passed();
        greet().passed().printed("the second version");
        scene.set_up(&format!("{gems}/bin/greet")).printed("the first version");
    });
}

#[test]
fn each_directory_of_a_search_path_is_readable_and_the_home_itself_is_not() {
    on_both_hosts(|scene| {
        scene.write(scene.home.join("one/One.pm"), "print 'one '; 1");
        scene.write(scene.home.join("two/Two.pm"), "print 'two'; 1");
        scene.write(scene.home.join("Three.pm"), "1");
        let path = format!("{0}/one:relative:{0}:{0}/two", scene.home.display());
        let confined =
            |module| scene.palisade(["run", "--", "perl", "-MOne", module, "-e1"]).env("PERL5LIB", &path).run();
        confined("-MTwo").passed().printed("one two");
        confined("-MThree").failed();
        scene.program(["perl", "-MThree", "-e1"]).env("PERL5LIB", &path).run().passed();
    });
}

#[test]
fn what_is_installed_in_the_home_is_readable_and_no_install_changes_it() {
    on_both_hosts(|scene| {
        for (profile, file) in [
            ("ruby", ".rbenv/versions/3.3.0/bin/ruby"),
            ("ruby", ".gem/ruby/3.3.0/gems/a-1/lib/a.rb"),
            ("perl", "perl5/lib/perl5/A.pm"),
            ("php", ".config/composer/vendor/a/a.php"),
            ("php", ".cache/composer/files/a/a/1.zip"),
            ("dotnet", ".dotnet/tools/.store/a/a.dll"),
            ("elixir", ".mix/archives/hex-2/ebin/hex.app"),
            ("elixir", ".hex/packages/hexpm/a-1.tar"),
            ("jvm", ".gradle/wrapper/dists/gradle-8-bin/abc/gradle-8/bin/gradle"),
        ] {
            let file = scene.write(scene.home.join(file), "installed");
            let change = "cat $0 && echo changed > $0";
            scene.shell(&["--install", "--profile", profile], change).args([&file]).run().failed().printed("installed");
            scene.program(["sh", "-c", change]).args([&file]).run().passed().printed("installed");
        }
    });
}

#[test]
fn settings_reach_their_tool_unless_they_hold_a_login() {
    on_both_hosts(|scene| {
        let secret = made_up(24);
        for (profile, file, seen_as, plain, login) in [
            (
                "ruby",
                ".bundle/config",
                "~/.bundle/config",
                "BUNDLE_BUILD__PG: \"-O2\"",
                "BUNDLE_GEM__HOST__INVALID: \"X\"",
            ),
            ("ruby", ".gemrc", "~/.gemrc", "gem: --no-document", ":rubygems_api_key: X"),
            ("php", ".composer/config.json", "~/.composer/config.json", "{}", r#"{"github-oauth": {"a": "X"}}"#),
            (
                "dotnet",
                ".nuget/NuGet/NuGet.Config",
                "$DOTNET_CLI_HOME/.nuget/NuGet/NuGet.Config",
                "<configuration/>",
                r#"<apikeys><add value="X"/></apikeys>"#,
            ),
        ] {
            let file = scene.write(scene.home.join(file), plain);
            let show = |path: &str| scene.shell(&["--profile", profile], &format!("cat {path}")).run();
            show(seen_as).passed().printed(plain);
            scene.write(&file, login.replace("\"X", &format!("\"{secret}")).replace(" X", &format!(" {secret}")));
            show(&format!("{seen_as} {}", file.display())).never_showed(&secret);
            scene.program(["cat"]).args([&file]).run().printed(&secret);
        }
    });
}

#[test]
fn registries_logins_stay_hidden_in_a_readable_home() {
    on_both_hosts(|scene| {
        let secret = made_up(24);
        let mut files = Vec::new();
        for file in [
            ".local/share/gem/credentials",
            ".config/composer/auth.json",
            ".hex/hex.config",
            ".erlang.cookie",
            ".pause",
            ".microsoft/usersecrets/a/secrets.json",
        ] {
            files.push(scene.write(scene.home.join(file), &secret));
        }
        files.push(scene.write(scene.home.join("notes"), "plain notes"));
        let show = scene.palisade(["run", "--read"]).args([&scene.home]).args(["--", "cat"]).args(&files);
        show.run().printed("plain notes").never_showed(&secret);
        scene.program(["cat"]).args(&files).run().printed(&secret);

        let variables = scene.shell(&["--profile", "ruby"], "env").env("BUNDLE_GEMS__INVALID", &secret);
        variables.env("BUNDLE_WITHOUT", "docs").run().printed("BUNDLE_WITHOUT=docs").printed("GEMS__INVALID=palisade");
    });
}

#[test]
fn a_jvm_keeps_state_in_the_private_home() {
    let program = r#"import java.nio.file.*;
        public class State { public static void main(String[] words) throws Exception {
            var directory = Files.createDirectories(Path.of(System.getProperty("user.home"), ".palisade-test-state"));
            System.out.println(Files.readString(Files.writeString(directory.resolve("file"), "kept"))); } }"#;
    if installed("javac") {
        // With namespaces the JVM goes by the password file, which does not name a scene's home.
        without_namespaces(|scene| {
            scene.write("State.java", program);
            scene.palisade(["run", "--", "java", "State.java"]).run().passed().printed("kept");
            assert!(!scene.home.join(".palisade-test-state").exists());
        });
    }
}
