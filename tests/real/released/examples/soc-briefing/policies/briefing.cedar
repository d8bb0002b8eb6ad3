// All that the briefing may do. Nothing permits mail, another queue or another folder.

@id("reads-the-overnight-queue")
permit (principal in Group::"soc", action in Action::"siem/*", resource == Queue::"overnight")
when { action in Action::"read" };

@id("reads-the-rules")
permit (principal in Group::"soc", action in Action::"read", resource in Path::"/srv/soc/rules");

@id("looks-up-indicators")
permit (principal in Group::"soc", action == Action::"intel/lookup_indicator", resource);

@id("saves-one-draft")
@reason("A run saves one Markdown file in /srv/soc/drafts.")
permit (principal in Group::"soc", action == Action::"files/write_file", resource in Path::"/srv/soc/drafts")
when { resource.extension == "md" && context.run.writes == 0 };
