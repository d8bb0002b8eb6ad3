//! A large download through the egress proxy of `toolgate run`, in turn with the same one made directly.

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::load::nginx_with;
use crate::process::Process;
use crate::project::binary;
use crate::quantile;

const ROUNDS: usize = 5;
const SMALL_MB: usize = 5;
const LARGE_MB: usize = 500;
/// Loopback is not left out of the proxy, so the request takes the way that one to any other host does.
const CURL: &str = "curl -fsS --noproxy '' -o /dev/null -w 'got %{size_download} bytes in %{time_total} s\\n'";

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let top = folder.path().canonicalize()?;
    let free_port = || TcpListener::bind("127.0.0.1:0")?.local_addr().map(|address| address.port());
    let (plain, tls, with_credential) = (free_port()?, free_port()?, free_port()?);
    write_project(&top, &[plain, tls, with_credential], with_credential)?;
    let server = format!(
        "sendfile on; ssl_protocols TLSv1.3; ssl_certificate host.pem; ssl_certificate_key host.key;
         server {{ listen 127.0.0.1:{plain}; listen 127.0.0.1:{tls} ssl; listen 127.0.0.1:{with_credential} ssl;
                   root files; }}"
    );
    let mut nginx = nginx_with(Command::new("nginx"), &top, &server)?;
    nginx.wait_for(|_| TcpStream::connect(("127.0.0.1", with_credential)).ok())?;

    println!("  {LARGE_MB} MB, medians of {ROUNDS} rounds (target: half the direct speed, in constant memory)");
    println!("                    direct MB/s  proxied MB/s  ratio  peak MB  peak MB for {SMALL_MB} MB");
    let cases = [("plain", "http", plain), ("TLS", "https", tls), ("TLS, masked", "https", with_credential)];
    for (name, scheme, port) in cases {
        let site = format!("{scheme}://127.0.0.1:{port}");
        let (_, small_peak) = proxied(&top, &site, SMALL_MB)?;
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push((direct(&top, &site)?, proxied(&top, &site, LARGE_MB)?));
        }
        let direct = quantile(rounds.iter().map(|(direct, _)| *direct), 0.5);
        let proxied = quantile(rounds.iter().map(|(_, (proxied, _))| *proxied), 0.5);
        let ratio = quantile(rounds.iter().map(|(direct, (proxied, _))| proxied / direct), 0.5);
        let peak = quantile(rounds.iter().map(|(_, (_, peak))| *peak), 1.0);
        println!("  {name:<16}{direct:>13.0}{proxied:>14.0}{ratio:>7.2}{peak:>9.1}{small_peak:>18.1}");
    }
    Ok(())
}

fn write_project(top: &Path, ports: &[u16], with_credential: u16) -> Result<()> {
    for name in ["files", "home", "workspace", "project/policies"] {
        fs::create_dir_all(top.join(name))?;
    }
    let megabyte: Vec<u8> = rand::random_iter().take(1_000_000).collect();
    for size in [SMALL_MB, LARGE_MB] {
        let mut file = fs::File::create(top.join(format!("files/{size}")))?;
        for _ in 0..size {
            file.write_all(&megabyte)?;
        }
        file.sync_all()?;
    }
    let host = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(top.join("host.pem"), host.cert.pem())?;
    fs::write(top.join("host.key"), host.signing_key.serialize_pem())?;

    let private: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    let token = json!({"value": "the-token-of-the-benchmark", "hosts": [format!("127.0.0.1:{with_credential}")]});
    let config = json!({
        "servers": {"harness": {"builtin": true}},
        "network": {"private": private, "ca": top.join("host.pem"), "credentials": {"TOKEN": token}},
    });
    fs::write(top.join("project/toolgate.yaml"), config.to_string())?;
    let policies = r#"@id("files") permit (principal, action in [Action::"harness/read", Action::"harness/list"], resource)
        when { resource in [Path::".", Path::"/usr", Path::"/bin", Path::"/lib", Path::"/lib64", Path::"/etc"] };
        @id("reads") permit (principal, action == Action::"net:read", resource);"#;
    Ok(fs::write(top.join("project/policies/main.cedar"), policies)?)
}

/// The speed in MB a second.
fn direct(top: &Path, site: &str) -> Result<f64> {
    let mut command = in_workspace(top, Command::new("sh"));
    let output = command.arg("-c").arg(format!("{CURL} --cacert ../host.pem {site}/{LARGE_MB}")).output()?;
    speed(&String::from_utf8_lossy(&output.stdout), LARGE_MB).with_context(|| format!("{output:?}"))
}

/// The speed in MB a second, and toolgate's peak memory in MB.
fn proxied(top: &Path, site: &str, size: usize) -> Result<(f64, f64)> {
    // The session stays until its memory has been read.
    let script = format!("{CURL} {site}/{size} && sleep 600");
    let mut command = in_workspace(top, Command::new(binary()));
    command.args(["run", "--config", "../project/toolgate.yaml", "--", "sh", "-c", &script]);
    let mut session = Process::start(&mut command, &top.join("run.log"))?;
    let output = session.wait_for(|output| output.contains(" s\n").then(|| output.to_owned()))?;
    Ok((speed(&output, size).context(output)?, session.peak_mb()?))
}

fn in_workspace(top: &Path, mut command: Command) -> Command {
    command.current_dir(top.join("workspace")).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", top.join("home"));
    command
}

fn speed(output: &str, size: usize) -> Result<f64> {
    let (_, rest) = output.split_once(&format!("got {size}000000 bytes in ")).context("the download failed")?;
    let seconds: f64 = rest.split(' ').next().unwrap_or_default().parse()?;
    ensure!(seconds > 0.0, "curl gave no time");
    Ok(size as f64 / seconds)
}
