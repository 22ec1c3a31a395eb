"""The report, gathered so that progress messages do not break up its tables."""


class Report:
    def __init__(self):
        self.lines, self.failures, self.columns = [], [], 0

    def paragraph(self, text):
        self.lines += ["", text]

    def header(self, *titles):
        self.columns = len(titles)
        self.lines.append("")
        self.row(*titles)
        self.lines.append("|---" * self.columns + "|")

    def row(self, *cells):
        cells += ("",) * (self.columns - len(cells))
        self.lines.append(f"| {' | '.join(map(str, cells))} |")

    @staticmethod
    def against(ratio, target):
        """The cells for a ratio that should reach its target."""
        return [f"{ratio:,.2f}×", f"{target}×", "yes" if ratio >= target else "**no**"]

    def failure(self, text):
        if text not in self.failures:
            self.failures.append(text)

    def __str__(self):
        return "\n\n".join(["\n".join(self.lines).strip(), *self.failures])
