//! Sections, sentences and tables as HTML. Every text is escaped here, and nowhere else.

use std::fmt::Write;

const STYLE: &str = include_str!("style.css");

pub struct Document {
    body: String,
    sections: usize,
    /// The metrics that it has shown so far, for the list of definitions.
    pub metrics: Vec<String>,
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Document {
    pub fn new(title: &str) -> Self {
        let mut document = Self { body: String::new(), sections: 0, metrics: Vec::new() };
        document.element("h1", title);
        document
    }

    /// `opening` is a tag's name, and any attributes.
    fn element(&mut self, opening: &str, text: &str) {
        let name = opening.split(' ').next().unwrap_or_default();
        _ = writeln!(self.body, "<{opening}>{}</{name}>", escaped(text));
    }

    pub fn section(&mut self, title: &str) {
        self.sections += 1;
        self.element("h2", &format!("{}. {title}", self.sections));
    }

    pub fn heading(&mut self, title: &str) {
        self.element("h3", title);
    }

    pub fn paragraph(&mut self, text: &str) {
        self.element("p", text);
    }

    pub fn strong(&mut self, text: &str) {
        self.element("p class=\"verdict\"", text);
    }

    pub fn terms<'a>(&mut self, terms: impl IntoIterator<Item = (&'a str, String)>) {
        self.body += "<dl>";
        for (term, text) in terms {
            self.element("dt", term);
            self.element("dd", &text);
        }
        self.body += "</dl>";
    }

    /// `kinds` has for each column `l` for words, `r` for numbers `c` for a name or a hash, or a space to leave it out.
    /// A table with no rows is left out too.
    pub fn table(&mut self, kinds: &str, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() {
            return;
        }
        self.body += "<table><thead><tr>";
        kinds
            .chars()
            .zip(header)
            .filter(|(kind, _)| *kind != ' ')
            .for_each(|(kind, title)| self.element(&format!("th class=\"{kind}\""), title));
        self.body += "</tr></thead><tbody>";
        for row in rows {
            self.body += "<tr>";
            kinds
                .chars()
                .zip(&row)
                .filter(|(kind, _)| *kind != ' ')
                .for_each(|(kind, text)| self.element(&format!("td class=\"{kind}\""), text));
            self.body += "</tr>";
        }
        self.body += "</tbody></table>";
    }

    /// The title is that of every report, by which a later run knows one to mark as out of date.
    pub fn finish(self) -> String {
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>endolake report</title>\n<style>{STYLE}</style>\n</head>\n<body>\n{}</body>\n</html>\n",
            self.body
        )
    }
}
