"""Bundles through folders, emails, zips and pasted text."""

import email
import email.policy
import html
import io
import random
import textwrap
import zipfile
from email.message import EmailMessage
from functools import partial

import compressed_rtf
import msgforge
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agent.rounds.consortium import CENTRE, ONE_EXCHANGE, SEVERAL_EXCHANGES, SITES, contents, events
from wardgate.transport import unpacking
from wardgate.transport.exporting import export
from wardgate.transport.importing import import_paths
from wardgate.transport.syncing import sync
from wardgate.transport.text import from_text, to_text
from wardgate.transport.unpacking import bundles_in
from wardgate_gate.errors import Refusal

NORTH, SOUTH, WEST = SITES
MAIL_PROGRAMS = {
    "quoted twice": lambda text: "On Monday you wrote:\r\n" + "".join(f"> > {line}\r\n" for line in text.splitlines()),
    "wrapped": lambda text: textwrap.fill(
        text, 23, initial_indent="> ", subsequent_indent="> ", break_on_hyphens=False
    ),
    "long dashes": lambda text: text.replace("-----", "—–") + "\nThis message is confidential.",
    "one line": lambda text: text.replace("\n", " "),
}


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@given(st.binary(min_size=1, max_size=300), st.sampled_from(sorted(MAIL_PROGRAMS)))
def test_the_text_form_survives_mail_programs(bundle, program):
    assert from_text(MAIL_PROGRAMS[program](to_text(bundle) * 2).encode()) == [bundle, bundle]


@pytest.mark.parametrize("form", ["file", "text", "email", "email-text"])
def test_a_study_travels_in_each_form(group, form):
    group.invite(ONE_EXCHANGE, [NORTH])

    def send(sender, study, receiver):
        paths = export(group[sender], study.to_export(), group.post, form, ["data@example.org"])
        assert [one.code for one in import_paths(group[receiver], paths).new] == [study.to_export()[-1].code]
        for word in (CENTRE, NORTH, "Relapse"):
            assert word.encode() not in paths[0].read_bytes()

    send(CENTRE, group.centre, NORTH)
    group.site(NORTH).accept()
    group.site(NORTH).attach(group.extract(NORTH))
    group.release(NORTH)
    send(NORTH, group.site(NORTH), CENTRE)
    group.centre.advance()
    send(CENTRE, group.centre, NORTH)
    assert group.site(NORTH).results() == group.centre.results()


def test_an_email_draft_is_ready_to_send_and_takes_no_forged_header(group):
    group.invite(ONE_EXCHANGE, [NORTH])
    (bundle,) = bundles = group.centre.to_export()
    (path,) = export(group[CENTRE], bundles, group.post, "email", ["a@example.org", "b@example.org"])
    message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    assert (message["To"], message["X-Unsent"]) == ("a@example.org, b@example.org", "1")
    assert bundle.code in message["Subject"]
    assert [(a.get_filename(), a.get_content()) for a in message.iter_attachments()] == [
        (bundle.file_name, bundle.data)
    ]
    with pytest.raises(Refusal, match="not an email address"):
        export(group[CENTRE], bundles, group.post, "email", ["a@example.org\r\nBcc: c@example.org"])


def test_a_reply_pasted_above_the_quoted_task_in_a_forwarded_html_email_in_a_zip(group, tmp_path):
    group.invite(ONE_EXCHANGE, [NORTH])
    group.join(NORTH)
    pasted = to_text(group.release(NORTH).data) + MAIL_PROGRAMS["quoted twice"](to_text(group.centre.outgoing().data))
    inner, outer = EmailMessage(), EmailMessage()
    page = "".join(f"<p class=MsoNormal>{html.escape(line)}<o:p>&nbsp;</o:p></p>" for line in pasted.splitlines())
    inner.set_content(page.replace("+", "&#43;"), subtype="html", cte="quoted-printable")
    outer.set_content("See the forwarded message.")
    outer.add_attachment(inner)
    (tmp_path / "mail.zip").write_bytes(zipped({"../../inbox/Fwd.EML": outer.as_bytes(), "logo.png": b"png"}))
    imported = import_paths(group[CENTRE], [tmp_path / "mail.zip"])
    assert ([one.sender for one in imported.new], imported.refused) == ([NORTH], [])


def outlook(body="See attached.", attachments=None, **more):
    message = msgforge.Message(subject="Wardgate bundle", text_body=body, **more)
    for name, data in (attachments or {}).items():
        message.attach_bytes(name, data)
    return message.as_bytes()


SAVED = {
    "attached.msg": lambda bundle: outlook(attachments={"logo.png": b"png", "task.wgbundle": bundle}),
    "zipped.MSG": lambda bundle: outlook(attachments={"zoë.zip": zipped({"task.wgbundle": bundle})}),
    "in the body.msg": lambda bundle: outlook(to_text(bundle)),
    "in html.msg": lambda bundle: outlook("", html_body=to_text(bundle).replace("\n", "<br>")),
    "forwarded.msg": lambda bundle: outlook(attachments={"inner.msg": outlook(to_text(bundle))}),
    "notepad.txt": lambda bundle: to_text(bundle).replace("\n", "\r\n").encode("utf-16"),
    "big-endian.txt": lambda bundle: ("\ufeff" + to_text(bundle)).encode("utf-16-be"),
    "saved as a page.htm": lambda bundle: to_text(bundle).replace("\n", "<br>").encode("utf-16"),
}


def test_what_outlook_and_notepad_save_is_found_in_its_folder(group, tmp_path, monkeypatch):
    # Wardgate does not read a message's RTF copy, which msgforge takes seconds to compress.
    monkeypatch.setattr(compressed_rtf, "compress", partial(compressed_rtf.compress, compressed=False))
    group.invite(ONE_EXCHANGE, [NORTH])
    (bundle,) = group.centre.to_export()
    for name, save in SAVED.items():
        (folder := tmp_path / f"folder of {name}").mkdir()
        (folder / name).write_bytes(save(bundle.data))
        imported = import_paths(group[NORTH], [folder])
        assert ([one.code for one in imported.new + imported.known], imported.refused) == ([bundle.code], []), name
    (tmp_path / "cut.msg").write_bytes(SAVED["attached.msg"](bundle.data)[:3000])
    assert "damaged" in import_paths(group[NORTH], [tmp_path / "cut.msg"]).problems()[0]


def test_a_folder_gives_what_is_new_and_names_what_is_wrong(group):
    group.invite(ONE_EXCHANGE)
    group.join(*SITES)
    replies = {name: group.release(name) for name in SITES}
    for folder in (".git", "inbox"):
        (group.post / folder).mkdir()
    files = {
        "inbox/any name.wgbundle": replies[NORTH].data,
        "inbox/copy.wgbundle": replies[NORTH].data,
        ".git/hidden.wgbundle": replies[SOUTH].data,
        "cut.txt": to_text(replies[WEST].data)[:5000].encode(),
        "notes.txt": b"Nothing to import",
    }
    for name, data in files.items():
        (group.post / name).write_bytes(data)
    imported = import_paths(group[CENTRE], [group.post])
    assert [one.sender for one in imported.new] == [NORTH]
    assert [(path.name, "damaged" in why) for path, why in imported.refused] == [("cut.txt", True)]
    before = contents(group[CENTRE])
    assert not import_paths(group[CENTRE], [group.post]).new and contents(group[CENTRE]) == before
    named = [group.post / name for name in ("notes.txt", "absent.wgbundle", "inbox/copy.wgbundle")]
    reasons = [why for _, why in import_paths(group[SOUTH], named).refused]
    for reason, cause in zip(reasons, ("no Wardgate bundle", "Could not read", "someone else"), strict=True):
        assert cause in reason


def test_with_approval_in_advance_one_step_serves_each_exchange(group):
    group.invite(SEVERAL_EXCHANGES, [NORTH, SOUTH])
    sync(group[CENTRE], group.post)
    assert sync(group[NORTH], group.post).done == [] and group.stage(NORTH) == "invited"
    group.join(NORTH, SOUTH)
    group.site(NORTH).approve_in_advance()
    assert sync(group[SOUTH], group.post).done == ["Ran exchange 1."] and "released" not in events(group[SOUTH])
    assert [done.split()[0] for done in sync(group[NORTH], group.post).done] == ["Ran", "Released", "Exported"]
    assert sync(group[CENTRE], group.post).done == [] and group.centre.awaited() == [SOUTH]
    group.site(SOUTH).approve_in_advance()
    group.site(SOUTH).approve(group.site(SOUTH).review())
    for _ in range(4):
        for name in (NORTH, SOUTH, CENTRE):
            synced = sync(group[name], group.post)
            assert not synced.stopped and not synced.imported.refused
    assert group.site(NORTH).results().analyses["risk"].contributors == (NORTH, SOUTH)


def test_containers_are_refused_past_their_limits(monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_BYTES", 1 << 20)
    nested = b""
    for _ in range(4):
        nested = zipped({"inner.zip": nested} if nested else {})
    deep = b"".join(b'Content-Type: multipart/mixed; boundary="%d"\n\n--%d\n' % (n, n) for n in range(3000))
    for name, data, message in (
        ("bomb.zip", zipped({"a.wgbundle": bytes(2 << 20)}), "holds too much"),
        ("many.zip", zipped({f"{n}.txt": b"" for n in range(5001)}), "holds too much"),
        ("nested.zip", nested, "holds too much"),
        ("odd.zip", zipped({"a.txt": b"a"}, zipfile.ZIP_BZIP2), "unusual kind"),
        ("cut.zip", zipped({"a.txt": b"a"})[:-9], "damaged"),
        ("large.msg", outlook(attachments={"a.wgbundle": bytes(2 << 20)}), "holds too much"),
        ("deep.eml", deep, "damaged"),
    ):
        with pytest.raises(Refusal, match=message):
            bundles_in(name, data)


def test_fuzzed_containers_give_bundles_or_a_refusal():
    rng, bundle = random.Random(0), b"wardgate-bundle/1\n" + bytes(range(200))
    message = EmailMessage()
    message.set_content(to_text(bundle))
    message.add_attachment(zipped({"é.wgbundle": bundle}), maintype="application", subtype="zip", filename="é.zip")
    containers = {
        "a.eml": message.as_bytes(),
        "a.zip": zipped({"a.eml": message.as_bytes()}),
        "a.msg": outlook(to_text(bundle), {"a.wgbundle": bundle}),
    }
    for name, whole in containers.items():
        assert bundles_in(name, whole) == [bundle]
        refusals = 0
        for _ in range(500):
            data = bytearray(whole)
            for _ in range(rng.randint(1, 4)):
                at = rng.randrange(len(data))
                data[at : at + rng.choice((0, 1, 1, 1, 20))] = rng.randbytes(rng.choice((0, 1, 1, 1, 4)))
            try:
                assert all(isinstance(one, bytes) for one in bundles_in(name, bytes(data)))
            except Refusal:
                refusals += 1
        assert refusals
