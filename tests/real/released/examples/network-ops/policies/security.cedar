@id("security-reads-everything")
permit (principal in Group::"security", action in Action::"read", resource is Device);
