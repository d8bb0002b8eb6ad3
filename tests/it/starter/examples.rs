use crate::support::Project;

#[test]
fn each_example_passes_check_and_test_with_no_server_and_no_secret() {
    for example in ["soc-briefing", "network-ops", "home-automation", "own-harness", "company-data"] {
        let config = format!("{}/examples/{example}/toolgate.yaml", env!("CARGO_MANIFEST_DIR"));
        for command in ["check", "test"] {
            let output = Project::empty().run(&[command, "--config", &config]);
            assert_eq!(output.code, 0, "{example}: {}{}", output.stdout, output.stderr);
        }
    }
}
