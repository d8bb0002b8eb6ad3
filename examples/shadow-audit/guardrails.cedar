@id("no-key-files")
@reason("Key files are for people only.")
forbid (principal, action, resource is Path)
when { ["pem", "key", "p12", "pfx"].contains(resource.extension) || ["id_rsa", "id_ecdsa", "id_ed25519"].contains(resource.name) };
