"""What differs between the profiles of two detectors, in plain words."""

from roadsentry.domains.contract import Profile


def profile_changes(old: Profile, new: Profile) -> list[str]:
    if not isinstance(new, type(old)) and not isinstance(old, type(new)):
        return ["The two use different kinds of features, so their profiles cannot be compared."]
    return list(new.changes_since(old))
