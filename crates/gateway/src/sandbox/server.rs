//! The sandbox of a server's programs. The disk is looked at anew for each start.

use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use toolgate_core::config::{self, Config, OwnPath, Secrecy, Text, UnsetVariable};
use toolgate_core::paths::ResolvedPath;
use toolgate_core::policy::Sources;
use toolgate_core::walls::{NETWORK_PATHS, SYSTEM_PATHS};

use super::filter::{self, SyscallAllowance};
use super::launch::{SandboxLaunch, find_bwrap, in_memory, isolation_options, on_path};
use super::server_egress::{LISTEN_COMMAND, ServerEgress, ServerEgressFactory};
use super::view::{MountAccess, MountPlan};

/// Variables that name certificate authorities.
pub(crate) const AUTHORITIES: [&str; 5] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

/// One server's sandbox settings, with their paths resolved.
pub(crate) struct Sandbox {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    hide: Vec<PathBuf>,
    network: bool,
    pub egress: Option<ServerEgress>,
    sockets: bool,
    sandbox_context: SandboxContext,
}

/// The paths that a sandbox depends on outside its own server's settings.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct SandboxContext {
    own: Vec<OwnPath>,
    /// The folders of policies and schemas, whose links may lead anywhere.
    rules: [PathBuf; 2],
    /// What any sandbox names.
    named: Vec<PathBuf>,
    /// What any sandbox can write.
    writable: Vec<PathBuf>,
}

impl SandboxContext {
    pub(crate) fn of(config: &Config) -> Self {
        let sandboxes = || config.servers.values().filter_map(|server| server.sandbox.as_ref());
        let located = |path| locate(path, config).ok();
        let named = sandboxes().flat_map(|sandbox| sandbox.read.iter().chain(&sandbox.write));
        Self {
            own: config.own_paths(),
            rules: [config.policies_dir(), config.schemas_dir()],
            named: named.filter_map(located).collect(),
            writable: sandboxes().flat_map(|sandbox| &sandbox.write).filter_map(located).collect(),
        }
    }
}

fn locate(path: &Text, config: &Config) -> Result<PathBuf, UnsetVariable> {
    let path = PathBuf::from(path.resolve()?);
    match path.strip_prefix("~") {
        Ok(below) => Ok(std::env::home_dir().ok_or_else(|| UnsetVariable("HOME".to_owned()))?.join(below)),
        Err(_) => Ok(config.base.join(path)),
    }
}

impl Sandbox {
    pub(crate) fn new(
        server: &str,
        settings: &config::Sandbox,
        config: &Config,
        egress: ServerEgressFactory,
    ) -> anyhow::Result<Self> {
        let all = |paths: &[Text]| paths.iter().map(|path| locate(path, config)).collect::<Result<Vec<_>, _>>();
        // An empty variable would name the config's folder.
        let mut paths = settings.read.iter().chain(&settings.write).chain(&settings.hide);
        anyhow::ensure!(!paths.any(|path| path.resolve().is_ok_and(|path| path.is_empty())), "a path is empty");
        let egress = (!settings.hosts.is_empty()).then(|| egress(server, &settings.hosts, config));
        Ok(Self {
            egress: egress.transpose()?,
            read: all(&settings.read)?,
            write: all(&settings.write)?,
            hide: all(&settings.hide)?,
            network: settings.network,
            sockets: settings.sockets,
            sandbox_context: SandboxContext::of(config),
        })
    }

    /// Works out how to run `program` in `folder`. It blocks.
    pub(crate) fn prepare(
        &self,
        program: &Path,
        folder: &Path,
        environment: &[(String, OsString)],
    ) -> anyhow::Result<SandboxLaunch> {
        let filter = filter::compiled(SyscallAllowance { unix_sockets: self.sockets, tracing: false })?;
        let writable: Vec<_> = self.sandbox_context.writable.iter().map(|path| ResolvedPath::of(path).end).collect();
        let variable = |wanted: &str| environment.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value);

        let bwrap = find_bwrap(&writable)?;
        let found = on_path(program, variable("PATH").map(OsString::as_os_str)).next();
        let program = found.with_context(|| format!("the program `{}` was not found", program.display()))?;
        let folder = folder.canonicalize().with_context(|| format!("`{}`", folder.display()))?;

        let mut view = self.named(&writable)?;
        let mut needed: Vec<PathBuf> = SYSTEM_PATHS.split(' ').map(PathBuf::from).collect();
        if self.network || self.egress.is_some() {
            needed.extend(NETWORK_PATHS.split(' ').map(PathBuf::from));
            needed.extend(AUTHORITIES.into_iter().filter_map(variable).map(PathBuf::from));
        }
        needed.push(program.clone());
        // Where a sandbox can write, it could have made a link to anything.
        let needed = needed.iter().filter(|path| path.is_absolute()).map(|path| ResolvedPath::of(path));
        needed.filter(|route| !route.touches(&writable)).for_each(|route| view.offer(route));
        view.offer_empty(ResolvedPath::of(&folder));
        variable("HOME").into_iter().for_each(|home| view.offer_empty(ResolvedPath::of(home.as_ref())));
        let (mut first, mut arguments, mut files) = (program, Vec::new(), Vec::new());
        if let Some(egress) = &self.egress {
            arguments = vec![LISTEN_COMMAND.into(), first.into()];
            first = std::env::current_exe().context("toolgate's own program cannot be found")?;
            view.offer(ResolvedPath::of(&first));
            for (path, content) in &egress.files {
                let file = in_memory(content)?;
                view.generate(path, file.as_raw_fd());
                files.push(file);
            }
        }
        self.guard(&mut view, &bwrap)?;

        let mut options = isolation_options();
        options.extend(self.network.then(|| "--share-net".into()));
        options.extend(view.options()?);
        options.extend(["--chdir".into(), folder.into()]);
        // As bubblewrap's own variables, `LD_PRELOAD` and its kin would act outside.
        for (name, value) in environment {
            options.extend(["--setenv".into(), name.into(), value.clone()]);
        }
        let mut launch = SandboxLaunch::new(bwrap, &options, filter, first)?;
        (launch.arguments, launch.files) = (arguments, files);
        Ok(launch)
    }

    fn named(&self, writable: &[PathBuf]) -> anyhow::Result<MountPlan> {
        let mut view = MountPlan::default();
        // What is named twice is read-only.
        for (paths, access) in [(&self.write, MountAccess::Write), (&self.read, MountAccess::Read)] {
            for path in paths {
                let route = ResolvedPath::of(path);
                if let Some(error) = &route.broken {
                    bail!("`{}`: {error}", path.display());
                }
                if let Some(link) = route.link_within(writable) {
                    bail!("`{}` is a link that a sandbox can change, so name its target", link.display());
                }
                view.show(route, access)?;
            }
        }
        Ok(view)
    }

    fn guard(&self, view: &mut MountPlan, bwrap: &Path) -> anyhow::Result<()> {
        for OwnPath { path, what, secrecy } in &self.sandbox_context.own {
            let (mut route, what) = (ResolvedPath::of(path), format!("toolgate's own {what}"));
            if *secrecy == Secrecy::SecretFolder && !route.exists() && view.access(&route.end).is_some() {
                // Only a folder that is there can be covered. Failing that, the one around it is fixed.
                let _ = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
                route = ResolvedPath::of(path);
            }
            match secrecy {
                Secrecy::Public => view.keep_unwritten(&route, &what)?,
                Secrecy::SecretFile | Secrecy::SecretFolder => view.hide(&route, &what)?,
            }
        }
        for path in &self.hide {
            view.hide(&ResolvedPath::of(path), "what `hide` names")?;
        }
        if self.write.is_empty() {
            return Ok(());
        }
        for folder in &self.sandbox_context.rules {
            for path in Sources::paths_below(folder)? {
                view.keep_unwritten(&ResolvedPath::of(&path), "toolgate's own policies and schemas")?;
            }
        }
        for program in std::env::current_exe().into_iter().chain([bwrap.to_owned()]) {
            view.keep_unwritten(&ResolvedPath::of(&program), "the programs that toolgate consists of")?;
        }
        // Otherwise this sandbox could choose what the next one is shown.
        self.sandbox_context.named.iter().for_each(|path| view.pin(&ResolvedPath::of(path)));
        Ok(())
    }
}
