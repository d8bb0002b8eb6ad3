use std::path::PathBuf;

use tempfile::TempDir;
use url::Url;

use super::{Registries, Registry, RegistryKind, UserEnvironment};

/// A user without any program on `PATH`, so that only files and variables count.
struct User(TempDir);

impl User {
    fn with(files: &[(&str, &str)]) -> Self {
        let user = Self(tempfile::tempdir().unwrap());
        for (name, text) in files.iter().chain(&[("workspace/README", "")]) {
            std::fs::create_dir_all(user.path(name).parent().unwrap()).unwrap();
            std::fs::write(user.path(name), text).unwrap();
        }
        user
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn environment(&self, variables: &[(&str, &str)]) -> UserEnvironment {
        let home = [("HOME", self.0.path().to_str().unwrap())];
        let variables = variables.iter().chain(&home).map(|(name, value)| (name.into(), value.into()));
        UserEnvironment::new(variables, &self.path("workspace"))
    }

    fn registries(&self, variables: &[(&str, &str)]) -> Registries {
        Registries::read(self.environment(variables), self.path("cache"), &[])
    }
}

fn url(text: &str) -> Url {
    text.parse().unwrap()
}

async fn assert_contains(registries: &Registries, cases: &[(&str, bool)]) {
    for (text, wanted) in cases {
        assert_eq!(registries.contains(&url(text)).await, *wanted, "{text}");
    }
}

/// All that the sandbox is given.
fn shown(registries: &Registries) -> String {
    let files = registries.files().into_iter().map(|(_, bytes)| String::from_utf8(bytes).unwrap());
    files.chain(registries.variables().into_iter().map(|(name, value)| format!("{name}={value}\n"))).collect()
}

fn page(links: &[&str]) -> Vec<u8> {
    links.iter().map(|link| format!("<a href=\"{link}\">file</a>")).collect::<String>().into_bytes()
}

#[tokio::test]
async fn a_mirror_is_only_its_own_part_of_a_shared_host() {
    let npmrc =
        "registry=https://git.test/api/npm\n@acme:registry=http://127.0.0.1:4873/\n//git.test/:_authToken=${TOKEN}";
    let registries = User::with(&[(".npmrc", npmrc)]).registries(&[("TOKEN", "token-of-npm")]);
    let cases = [
        ("https://git.test/api/npm/@scope%2fname", true),
        ("http://127.0.0.1:4873/@acme/tool", true),
        ("https://git.test/api/npmx/name", false),
        ("https://git.test/api/npm/..%2fv1/user", false),
        ("https://git.test/api/npm/..;/v1/user", false),
        ("http://git.test/api/npm/name", false),
        ("https://git.test:8443/api/npm/name", false),
    ];
    assert_contains(&registries, &cases).await;
    assert_eq!(registries.credential_for(&url("https://git.test/api/npm/name")).unwrap(), "Bearer token-of-npm");
    assert_eq!(registries.credential_for(&url("https://git.test/api/v1/user")), None);
    assert_eq!(registries.loopback_ports(), [4873]);
}

#[test]
fn the_sandbox_gets_every_registry_and_no_credential() {
    let user = User::with(&[
        (".npmrc", "registry=https://npm.test/\n//npm.test/:_authToken=hidden-1\nignore-scripts=true"),
        (".config/pip/pip.conf", "[global]\nextra-index-url =\n  https://ann:hidden-2@py.test/simple"),
        (".cargo/config.toml", "[registries.acme]\nindex = 'sparse+https://rs.test/'\n[env]\nKEY = 'hidden-0'"),
        (".cargo/credentials.toml", "[registries.acme]\ntoken = 'hidden-3'"),
    ]);
    let registries = user.registries(&[("GOPROXY", "https://hidden-4@go.test|direct")]);
    let shown = shown(&registries);
    let wanted = [
        "registry=https://npm.test/",
        "ignore-scripts=true",
        "PIP_EXTRA_INDEX_URL=https://py.test/simple",
        "sparse+https://rs.test/",
        "GOPROXY=https://go.test|direct",
    ];
    assert!(wanted.iter().all(|text| shown.contains(text)) && !shown.contains("hidden"), "{shown}");
    assert!((1..=4).all(|number| registries.secrets().contains(&format!("hidden-{number}"))));
    assert_eq!(registries.credential_for(&url("https://py.test/simple/six/")).unwrap(), "Basic YW5uOmhpZGRlbi0y");
    assert_eq!(registries.credential_for(&url("https://rs.test/config.json")).unwrap(), "hidden-3");
}

#[tokio::test]
async fn nothing_in_the_workspace_is_read_or_run() {
    let user = User::with(&[("workspace/npmrc", "registry=https://other.test/"), ("workspace/bin/npm", "")]);
    std::os::unix::fs::symlink(user.path("workspace/npmrc"), user.path(".npmrc")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", user.path("workspace/bin/pip")).unwrap();
    assert_contains(&user.registries(&[]), &[("https://other.test/name", false)]).await;
    let environment = user.environment(&[("PATH", user.path("workspace/bin").to_str().unwrap())]);
    assert_eq!([environment.program("npm"), environment.program("pip")], [None, None]);
}

#[tokio::test]
async fn only_a_registrys_own_redirect_leads_to_one_more_url() {
    let registries = User::with(&[]).registries(&[("npm_config_registry", "https://npm.test")]);
    registries.learn_redirect(&url("https://npm.test/a.tgz"), &url("https://store.test/a?signed=1"));
    registries.learn_redirect(&url("https://npm.test/go?to=other"), &url("https://other.test/steered"));
    registries.learn_redirect(&url("https://author.test/b.tgz"), &url("https://other.test/b"));
    let cases = [
        ("https://store.test/a?signed=1", true),
        ("https://store.test/a?signed=2", false),
        ("https://other.test/steered", false),
        ("https://other.test/b", false),
    ];
    assert_contains(&registries, &cases).await;
    assert!(registries.was_redirected_to(&url("https://other.test/b")));
    assert!(!registries.reads_answer(&url("https://npm.test/a")));
}

#[tokio::test]
async fn cargos_download_host_is_remembered_while_its_index_is_in_use() {
    let (user, index) = (User::with(&[]), [("CARGO_REGISTRIES_ACME_INDEX", "sparse+https://rs.test/index/")]);
    let registries = user.registries(&index);
    registries.learn_from_answer(&url("https://rs.test/index/a/config.json"), br#"{"dl":"https://other.test"}"#);
    let config = br#"{"dl":"https://files.test/crates/{crate}/{version}"}"#;
    registries.learn_from_answer(&url("https://rs.test/index/config.json"), config);
    let cases =
        [("https://files.test/crates/a/1", true), ("https://files.test/a", false), ("https://other.test/a", false)];
    assert_contains(&user.registries(&index), &cases).await;
    assert_contains(&user.registries(&[]), &[("https://files.test/crates/a/1", false)]).await;
}

#[tokio::test]
async fn a_python_index_has_one_download_host_and_an_author_cannot_add_another() {
    let registries = User::with(&[]).registries(&[("PIP_INDEX_URL", "https://ann:secret@py.test/simple")]);
    let learn = |project: &str, links: &[&str]| {
        registries.learn_from_answer(&url(&format!("https://py.test/simple/{project}/")), &page(links));
    };
    learn("first", &["https://author.test/first-1.0.tar.gz"]);
    learn("my-lib", &["https://files.test/p/1/my_lib-1.whl#sha256=0", "https://author.test/home#sha256=0"]);
    learn("bad", &["https://author.test/bad-1.whl#sha256=0"]);
    let cases = [
        ("https://files.test/p/1/my_lib-1.whl", true),
        ("https://files.test/p/1/my_lib-1.whl.metadata", true),
        ("https://files.test/p/2/other-1.whl", false),
        ("https://author.test/first-1.0.tar.gz", false),
        ("https://author.test/home", false),
        ("https://author.test/bad-1.whl", false),
    ];
    assert_contains(&registries, &cases).await;
    assert_eq!(registries.credential_for(&url(cases[0].0)), None);

    learn("b", &["https://files.test/p/3/b-1.whl#sha256=0"]);
    let json = br#"{"files":[{"url":"https://files.test/p/4/c-1.whl","hashes":{"sha256":"0"}}]}"#;
    registries.learn_from_answer(&url("https://py.test/simple/c/"), json);
    assert_contains(&registries, &[("https://files.test/p/2/other-1.whl", true), ("https://files.test/q", false)])
        .await;
}

#[tokio::test]
async fn files_beside_an_index_do_not_open_the_rest_of_its_host() {
    let registries = User::with(&[]).registries(&[("PIP_INDEX_URL", "https://git.test/api/pypi/simple")]);
    registries.learn_from_answer(&url("https://git.test/api/pypi/simple/a/"), &page(&["../../files/a/1/a-1.whl"]));
    let cases = [("https://git.test/api/pypi/files/b/1/b-1.whl", true), ("https://git.test/api/v1/user", false)];
    assert_contains(&registries, &cases).await;
    assert!(!registries.reads_answer(&url("https://git.test/api/pypi/files/b/")));
}

#[tokio::test]
async fn a_token_without_a_registry_is_for_npms_default_and_makes_no_host_a_registry() {
    let user =
        User::with(&[(".npmrc", "//default.test/:_authToken=first-token\n//other.test/:_authToken=second-token")]);
    assert!(user.registries(&[]).0.settings.needs_npm_default);
    let defaults = [Registry::parse(RegistryKind::Plain, "https://default.test").unwrap()];
    let registries = Registries::read(user.environment(&[]), user.path("cache"), &defaults);
    assert_eq!(registries.credential_for(&url("https://default.test/name")).unwrap(), "Bearer first-token");
    assert_contains(&registries, &[("https://other.test/name", false)]).await;
    assert!(shown(&registries).contains(Registries::PLACEHOLDER) && !shown(&registries).contains("-token"));
}
