"""Every command, as `wardgate --help` lists it. Only the module of the command that is run gets imported."""

# Each is "module:function", with its help. The command's name is the function's, with hyphens.
SECTIONS = {
    "Without a workspace": {
        "trying:demo": "Run a synthetic study with every method, and write its report.",
        "trying:rehearse": "Play a whole study on this machine, from a table that you already hold.",
        "data:predict": "Score each row of a file with a model.",
        "data:check_data": "List every problem in an extract, and how to resolve it.",
        "data:dictionary": "Write a study's data dictionary, for the sites.",
        "data:template": "Write an empty table with a study's columns.",
        "data:draft_study": "Draft a study's variables from a sample table, or a REDCap data dictionary.",
    },
    "Setting up": {
        "identity:init": "Make a workspace and its identity. NAME is the hospital's, as others will see it.",
        "identity:card": "Show this workspace's fingerprint, and write its card.",
        "identity:pin": "Trust a card. Type the fingerprint as its owner reads it out by phone.",
        "identity:contacts": "List the pinned cards, and keep their email addresses.",
        "rosters:roster": "Set up many sites at one meeting, with one file and one code.",
    },
    "In every study": {
        "status:status": "Show where each study stands, who owes what, and what to do next.",
        "bundles:import_": "Import bundles from files, saved emails, zips, or whole folders.",
        "bundles:export": "Write the newest bundle to a stick, a folder or an email draft. Again, if it was lost.",
        "bundles:sync": "Import from a shared folder, do every step that needs no person, and export to it.",
    },
    "At a site": {
        "guided:next_": "Do this site's next steps, and ask wherever a person must decide.\n\n"
        "It imports what is new in FOLDER or FILE. The reply goes to --to, or else back into FOLDER.",
        "site:invitation": "Read what a study asks, and what would leave this site.",
        "site:accept": "Accept a study, with the code at the foot of its invitation.",
        "attaching:attach": "Attach the extract, or a corrected one, and freeze the cohort.",
        "site:run": "Run the task, and check its results against the privacy rules. Nothing leaves.",
        "site:release": "Seal the approved reply for the coordinator.",
        "site:decline": "Tell the coordinator that this site will not take part.",
        "site:no_data": "Tell the coordinator not to wait for this site, which still gets the results.",
        "site:withdraw": "Leave a study that this site had accepted.",
        "site:delete_data": "Delete a study's cohort. Nothing else ever deletes it.",
    },
    "For the site's reviewer": {
        "reviewing:review": "See what would leave, and the gate's verdicts.",
        "reviewing:approve": "Approve the reply, with the code at the foot of its review.",
        "reviewing:reject": "Throw the reply away. The reason goes into the ledger.",
        "reviewing:approve_in_advance": "Approve a study's later exchanges, for as long as they pass.",
        "reviewing:released": "See, or print, what left in an exchange.",
        "reviewing:accept_lost_history": "Stop holding releases after a restore.",
    },
    "At the coordinator": {
        "trying:forecast": "Foresee what would be exact, noisy or hidden, and who would sit out.\n\n"
        "SITES.csv, or any table that an extract may be, has the columns site, patients and event_rate.",
        "coordinator:ethics": "Write the pack for an ethics board. The sites need not be pinned yet.",
        "coordinator:invite": "Start a study: one invitation, which every site on the roster can open.",
        "coordinator:due": "Show or set the day, as 2030-12-31, by which this exchange's replies are due. "
        "Email drafts state it.",
        "coordinator:remind": "Draft an email to the sites that owe a reply.",
        "coordinator:advance": "Combine the replies into the next task, or the results.",
        "coordinator:set_aside": "Go on without a silent site, or without its reply to this exchange.",
        "coordinator:ask_again": "Send the present task as a new exchange, after a restore from an older backup.",
        "coordinator:amend": "Send a new version of the study, in place of the next task. It keeps each site's cohort.",
    },
    "After a study": {
        "results:report": "Write the study's report and results.json, and the files for a paper.",
        "results:results": "Write the report, and the results on this site's own patients.",
        "results:models": "Write the study's models as files.",
        "results:patient": "Show one patient of this site, as the results see them.",
    },
    "Looking after the workspace": {
        "admin:policy": "Show or change the site's policy.",
        "admin:people": "List, add and remove people, and change roles or your passphrase.",
        "admin:plugins": "List the methods, and approve an outside one by its hash or its author.",
        "ledger:ledger": "Show, verify and export the record of all that was done.",
        "identity:backup": "Write an encrypted backup. Make one after each release.",
        "identity:restore": "Make a workspace from a backup.",
        "identity:recover": "Set a new passphrase with the printed recovery key.",
        "identity:recovery_key": "Make a new recovery key, in place of the old one.",
        "identity:replace_key": "Replace this workspace's key, if someone else may have it.",
    },
}
