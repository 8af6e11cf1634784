"""The table of an audit's findings."""

from ..analysis.audit.runner import AuditData
from .table import Table


def build_audit_table(audit: AuditData) -> Table:
    subject = repr(audit.problem) + (f" with {audit.oracle!r}" if audit.oracle else "")
    heading = f"{subject}: {'FAILED ' + ', '.join(audit.failed) if audit.failed else 'no claim failed'}"
    table = Table([heading], ["claim", "verdict", "detail"], label_count=3, max_column_width=86)
    for name, (verdict, detail) in audit.findings.items():
        table.rows.append([name, verdict.upper() if verdict == "failed" else verdict, detail])
    if audit.is_affine:
        table.notes.append(f"Fitted, with 95% intervals: sigma0 {audit.sigma0}, sigma1 {audit.sigma1}")
    elif audit.oracle:
        table.notes.append(
            "The measured variance is not affine in ||gradF||^2. The best affine fit, which is not a bound, "
            f"has sigma0 {audit.sigma0.estimate:.3g}, sigma1 {audit.sigma1.estimate:.3g}"
        )
    return table
