"""What schemathesis must know beyond the document."""

import schemathesis
from schemathesis.core.failures import AcceptedNegativeData


def has_null_member(value: object) -> bool:
    if isinstance(value, dict):
        return None in value.values() or any(map(has_null_member, value.values()))
    return isinstance(value, list) and any(map(has_null_member, value))


@schemathesis.hook
def filter_failure(context, failure, case, response) -> bool:
    """The document says in words, and not in each schema, that null stands for a default."""
    return not (isinstance(failure, AcceptedNegativeData) and has_null_member(case.body))
