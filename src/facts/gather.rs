//! Gathers the facts of one request.

use super::{
    engine::{self, Engine},
    host_tmp::HostTmp,
    registries,
};
use crate::{
    base::{files::read_start, paths, store::trees},
    sandbox::{FileCopy, Tmp},
    scan,
};
use nix::unistd::geteuid;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::unistd::{AccessFlags, access};

use super::{
    client::Client,
    command::Requested,
    directories::Directories,
    project::Project,
    secrets,
    state::{Facts, Vetting, own_policy},
    vetting,
};
use crate::{
    base::{
        error::{Result, bail},
        lookup::{Kind, PathTable},
        programs,
    },
    compat::codedecay_config::{self},
    config::{
        Config, Format,
        request::{Request, Target, words_of},
    },
    policy::{
        capability,
        command::Command,
        denylist,
        grants::{EnvGrant, Grants},
        limits::lower,
        names::{Capability, Network, RedactMode},
    },
    redact,
    sandbox::temp_path,
    scan::{Owner, Scan, SecretFiles},
    toolchain::{Needs, Toolchains},
};

const LARGEST_SETTINGS: u64 = 1 << 20;

pub(crate) fn gather(request: Request, mut project: Project, client: Client) -> Result<Facts> {
    let starts_in_workspace = matches!(request.target, Target::Named(..)) || !request.stated_source().is_trusted();
    let cwd = match &client {
        Client::Reviewer(reviewer) => reviewer.directory.clone(),
        Client::Wrapper { start: Some(start), .. } => start.clone(),
        _ if starts_in_workspace && project.config.path.is_some() => project.scope().to_owned(),
        _ => project.origin.clone(),
    };
    let own_policy = own_policy(&request, &client);
    if let (Some(safety), Client::CodeDecay { mirror, preset, .. }) = (own_policy, &client) {
        let is_in_use = preset.is_some()
            || project.config.format == Format::CodeDecay
            || project.origin.join(".codedecay").is_dir();
        // CodeDecay made the request's policy from its config, and may have changed it.
        if project.config.format == Format::CodeDecay {
            project.config = Config {
                path: project.config.path,
                commands: project.config.commands,
                profile_contents: project.config.profile_contents,
                deny: project.config.deny,
                users_limits: project.config.users_limits,
                ..Config::default()
            };
        }
        project.config.warnings.extend_from_slice(&safety.warnings);
        let mirrors = mirror.unwrap_or(is_in_use) && project.workspace.is_some();
        project.config.mirror_audit = mirrors.then(|| project.origin.join(codedecay_config::AUDIT_FILE));
    }
    if let Client::CodeDecay { preset, .. } = &client {
        project.config.redact.preset = *preset;
    }
    let command = Requested::read(&request, &project, &cwd)?;
    let mut grants = merged_grants(&request, &project, &client, command.configured.as_ref())?;
    let mut warnings = project.config.warnings.clone();
    for policy in &project.layers.policies {
        policy.narrow(&mut grants, &mut warnings);
    }
    let temp = temp_path(project.workspace.as_deref());
    let tmp = own_tmp(&project, &client, temp.as_deref().ok());
    let host_tmp = tmp.as_ref().map(|tmp| HostTmp::find(&request, &client, &project, &tmp.marks)).unwrap_or_default();
    let scan = match client {
        Client::Git => Scan::for_git(&|name| project.variable(name))?,
        _ => project.scan(&Grants { write: [&grants.write[..], &host_tmp.existing].concat(), ..grants.clone() })?,
    };

    warnings.extend(project.state.fallback_notice.clone());
    let (mut secrets, of_secrets) = secrets::known(&request, &grants, &project.variables, Some(&scan));
    warnings.extend(of_secrets);
    secrets.add_arguments(&words_of(request.script.as_ref().map_or(&command.text, |script| &script.text)));
    if let Client::Reviewer(reviewer) = &client {
        secrets.add_all(&reviewer.secrets);
    }
    let redactor = secrets::for_records(secrets, &project, &request)?;
    warnings.extend_from_slice(redactor.warnings());
    if grants.net == Some(Network::None) && grants.names_a_host() {
        warnings.push("with the network at `none`, the granted hosts cannot be reached; use --net loopback".into());
    }
    if grants.net == Some(Network::Open) && !grants.fetch.is_empty() {
        warnings.push("with the network open, --fetch stops no upload; drop --net open".into());
    }
    let mut facts = Facts {
        flags: request.grants.anchored(&project.origin),
        protect: Vec::from_iter(project.pattern_source()),
        fault: scan.fault.clone().or(secrets::check_maskable(&grants, &project, &scan).err()),
        temp,
        tmp,
        host_tmp,
        vetting: Vetting::unchecked(),
        toolchains: Toolchains::default(),
        tools_files: SecretFiles::default(),
        directories: Directories::default(),
        paths: PathTable::default(),
        records: Vec::new(),
        other_names: BTreeMap::new(),
        lent: Vec::new(),
        owner_checked: Vec::new(),
        engine: None,
        pushed: Vec::new(),
        shown: Vec::from_iter(request.script.as_ref().map(|script| script.file.clone())),
        request,
        client,
        project,
        cwd,
        command,
        grants,
        scan,
        redactor,
        warnings,
    };
    // The profiles name some fifty entries of the home directory, and most people have few of them.
    if let Some(home) = &facts.project.home {
        facts.paths.list(home);
    }
    if let Some(tmp) = &facts.tmp {
        facts.paths.expect_directory(&tmp.tmpdir);
    }
    facts.vetting = vetting::vet(&facts);
    match find_toolchains(&facts) {
        Ok(toolchains) => facts.toolchains = toolchains,
        Err(error) => facts.fault = Some(error),
    }
    registries::expand(&mut facts)?;
    look_for_an_engine(&mut facts)?;
    facts.shown.extend(borrowed_objects(&facts));
    facts.owner_checked = read_owner_checked(&facts);
    facts.tools_files = read_tools_files(&facts);
    facts.other_names = other_names_of_guarded(&facts);
    facts.directories =
        Directories::plan(&facts.project, &facts.client, &facts.grants, &facts.toolchains, &facts.paths);
    Ok(facts)
}

fn look_for_an_engine(Facts { project, grants, paths, engine, fault, warnings, .. }: &mut Facts) -> Result<()> {
    let named: Vec<_> = grants.read.iter().chain(&grants.write).map(|path| paths.real(path)).collect();
    let sockets = if named.is_empty() { Vec::new() } else { engine::sockets(project) };
    if let Some(socket) = sockets
        .iter()
        .find(|it| named.iter().any(|path| it.starts_with(path) && path.parent().is_some()) && it.exists())
    {
        warnings.push(format!(
            "with {}, the command can start a container that has the whole machine, your secrets too; --container IMAGE gives only what tests need",
            socket.display()
        ));
    }
    if grants.containers.is_empty() {
        return Ok(());
    }
    if grants.net == Some(Network::None) {
        bail!("with the network at `none`, no container can be reached; use --net loopback");
    }
    match Engine::find(project) {
        Ok(found) => *engine = Some(found),
        Err(error) => _ = fault.get_or_insert(error),
    }
    Ok(())
}

fn own_tmp(project: &Project, client: &Client, temp: Option<&Path>) -> Option<Tmp> {
    match client {
        Client::Git | Client::Doctor | Client::Reviewer(_) => None,
        _ => Some(project.storage().tmp(&project.key(), temp?.parent()?)),
    }
}

fn find_toolchains(facts: &Facts) -> Result<Toolchains> {
    let Facts { project, command, grants, .. } = facts;
    let mut programs: Vec<PathBuf> =
        command.steps().filter_map(|step| Some((&step.words.first()?.text).into())).collect();
    programs.retain(|program| program.components().count() == 1);
    programs.extend(typed_program(facts));
    if let Client::Reviewer(reviewer) = &facts.client {
        programs.extend_from_slice(&reviewer.tools);
    }
    Toolchains::find(&Needs {
        commands: &command.started_commands(),
        programs,
        chosen: &grants.profiles,
        config: &project.config,
        variables: &project.variables,
        workspace: project.workspace.as_deref(),
        scope: project.scope(),
        cwd: &facts.cwd,
        has_repository: project.repository.is_some(),
        installs: grants.has(Capability::PackageInstall),
        private_cache: project.storage().cache(&project.cache_key()),
        paths: &facts.paths,
    })
}

/// The path that the operator typed. One in a config is the repository's word, and grants nothing.
fn typed_program(Facts { request, cwd, command, paths, .. }: &Facts) -> Option<PathBuf> {
    let Target::Argv(_) = &request.target else { return None };
    let first = &command.steps().next()?.words.first()?.text;
    if !request.stated_source().is_trusted() || !first.as_encoded_bytes().contains(&b'/') {
        return None;
    }
    let path = cwd.join(first);
    (paths.kind(&path) == Some(Kind::File) && access(&path, AccessFlags::X_OK).is_ok()).then_some(path)
}

/// Of the repository, its submodules and those in the workspace. A forged `.git` file can name any other.
fn borrowed_objects(Facts { project, scan, .. }: &Facts) -> Vec<PathBuf> {
    let common_dir = project.repository.as_ref().map(|repository| &repository.common_dir);
    let is_ours = |git_dir: &&PathBuf| {
        git_dir.starts_with(project.scope()) || common_dir.is_some_and(|own| git_dir.starts_with(own.join("modules")))
    };
    let others = [&scan.own_git].into_iter().chain(&scan.nested_git).flat_map(|controls| &controls.all_git_dirs);
    let git_dirs: BTreeSet<_> = others.filter(is_ours).chain(common_dir).collect();
    git_dirs.into_iter().flat_map(|git_dir| scan::git::borrowed_objects(git_dir)).collect()
}

fn read_owner_checked(Facts { client, toolchains, .. }: &Facts) -> Vec<(PathBuf, Arc<FileCopy>)> {
    if geteuid().is_root() || matches!(client, Client::Git) {
        return Vec::new();
    }
    let mut copies = Vec::new();
    for place in toolchains.profiles.iter().flat_map(|profile| &profile.owner_checked) {
        let files = if place.ends_with('/') { trees::entries(place.as_ref()) } else { vec![place.into()] };
        for file in files {
            if let Ok(found) = file.metadata()
                && found.len() <= LARGEST_SETTINGS
                && let Some(content) = read_start(&file, LARGEST_SETTINGS)
            {
                copies.push((paths::real(&file), Arc::new(FileCopy::new(content, &found))));
            }
        }
    }
    copies
}

fn read_tools_files(Facts { client, project, scan, toolchains, .. }: &Facts) -> SecretFiles {
    let mut files = SecretFiles::new(scan.secret_files.vouched().to_vec());
    if let Client::Git = client {
        return files;
    }
    let mut paths: Vec<_> = toolchains.settings.iter().map(|file| file.path.clone()).collect();
    paths.extend(toolchains.files_beside_programs(project.scope(), &|path| scan.is_named_like_a_secret(path)));
    for path in paths {
        files.add(&path, redact::Format::of(&path), Owner::Other);
    }
    files
}

fn other_names_of_guarded(
    Facts { project, grants, scan, paths, .. }: &Facts,
) -> BTreeMap<PathBuf, (Vec<PathBuf>, bool)> {
    let secret = scan.secret_files.iter().filter(|file| file.may_hold_a_secret()).map(|file| &file.real);
    let of_git = [&scan.own_git].into_iter().chain(&scan.nested_git).flat_map(|controls| &controls.paths);
    let auto_run = scan.auto_run_files.iter().filter(|file| !scan::is_installed(file));
    let guarded = secret.chain(scan.hidden.iter().map(|(path, _)| path)).chain(of_git).chain(auto_run);
    let guarded = guarded.chain(&scan.found.configs).chain(&scan.found.protected).map(|path| paths.real(path));
    let linked: Vec<_> = guarded.filter(|path| paths.has_other_names(path) && scan.was_scanned(path)).collect();

    let named: Vec<_> = grants.read.iter().chain(&grants.write).map(|path| paths.real(path)).collect();
    let mut roots: Vec<_> = named.iter().map(PathBuf::as_path).filter(|root| scan.was_scanned(root)).collect();
    roots.extend(project.wider_checkout().or(project.workspace.as_deref()));
    scan::other_names(&linked, &roots)
}

fn merged_grants(request: &Request, project: &Project, client: &Client, command: Option<&Command>) -> Result<Grants> {
    let configured = project.grants_for(command);
    let mut grants = configured.clone();
    // Writing inside the workspace needs no trust, so it must not undo the caller's `read-only`.
    if request.grants.profiles.iter().any(|name| name == "read-only") {
        grants.write.retain(|path| !programs::touches(path, project.scope()));
    }
    // Test runners that watch for changes would otherwise never end, so CodeDecay sets this.
    if matches!(client, Client::CodeDecay { .. }) || (command.is_some() && project.config.format == Format::CodeDecay) {
        grants.env.insert(0, EnvGrant { name: "CI".into(), value: Some(project.variable("CI").unwrap_or("1".into())) });
    }
    if let Some(safety) = own_policy(request, client) {
        grants.merge(&Grants { mode: safety.mode, ..capability::grants(&safety.rules, &project.origin) });
        if safety.allow_unsafe_commands {
            grants.allow_unsafe.extend(denylist::rule_ids().into_iter().map(String::from));
        }
    }
    grants.merge(&request.grants.anchored(&project.origin));
    // An agent edits what it reads, so a mask that is only a guess would end up in the source.
    if matches!(client, Client::Wrapper { .. }) {
        grants.redact.get_or_insert(RedactMode::Known);
    }
    if !request.stated_source().is_trusted() {
        grants.timeout = lower(grants.timeout, configured.timeout);
        grants.max_memory = lower(grants.max_memory, configured.max_memory);
        grants.max_procs = lower(grants.max_procs, configured.max_procs);
    }
    project.check_rule_ids(&request.grants)?;
    Ok(grants)
}
