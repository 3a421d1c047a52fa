from PySide6.QtWidgets import QComboBox


def at_the_columns(signed_in, network, path, rows):
    path.write_text("\n".join(rows), encoding="utf-8")
    person = signed_in("North")
    person.drop(network.invitation)
    person.click("Accept the study")
    person.drop(path)
    person.click("Match the columns")
    return person


def test_codes_can_be_set_from_top_to_bottom(signed_in, network, tmp_path):
    rows = ["age,sex", *(f"{20 + at / 5},{'abbccc'[at % 6]}" for at in range(300))]
    person = at_the_columns(signed_in, network, tmp_path / "a.csv", rows)

    def shown():
        choices = [one for one in person.controls() if isinstance(one, QComboBox) and "Meaning" in one.accessibleName()]
        return sorted(choices, key=lambda one: one.mapToGlobal(one.rect().topLeft()).y())

    before = shown()
    for at, level in enumerate(("female", "male", "Missing")):
        person.choose(shown()[at].accessibleName(), level)
        assert shown() == before
    person.select("Variables", "age")
    person.select("Variables", "sex")
    assert [(one.accessibleName()[-1], one.currentText()) for one in shown()] == [
        ("c", "female"),
        ("b", "male"),
        ("a", "Missing"),
    ]
    person.click("Check the data")
    assert [row[2:] for row in person.rows("What was read")[1:]] == [
        ("female", "150", "'c' (150)"),
        ("male", "100", "'b' (100)"),
        ("(missing)", "50", "'a' (50)"),
    ]
    assert not person.can("Prepare the cohort")
    person.click(person.named("I affirm"))
    person.click("Prepare the cohort")
    person.click("Freeze the cohort")
    assert "affirms that each row is another person" in str(network.north.ledger.entries())


def test_the_site_names_the_patients_column_where_the_study_has_none(signed_in, network, tmp_path):
    rows = ["mrn,age,sex", *(f"{at // 2},{20 + at / 5},{('female', 'male')[at // 2 % 2]}" for at in range(300))]
    person = at_the_columns(signed_in, network, tmp_path / "a.csv", rows)
    person.click("Check the data")
    person.click(person.named("I affirm"))
    assert "'mrn' seems to identify patients" in person.reads() and not person.can("Prepare the cohort")
    person.click("Previous step")
    person.select("Variables", "sex")
    person.choose("The column that identifies a patient", "mrn")
    person.click("Check the data")
    person.choose(person.named("What to do"), "Leave out these rows")
    assert "150 patients in 150 rows" in person.reads() and person.can("Prepare the cohort")
