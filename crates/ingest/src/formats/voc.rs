//! Pascal VOC's XML: a file for each picture. A picture with no object is normal.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use endolake_frames::classes::BINARY_NORMAL;
use endolake_frames::{Rectangle, picture_size};
use quick_xml::Reader;
use quick_xml::events::Event;

use super::cells::parse_number;
use super::paths::stem;
use super::rows::Rows;
use super::table::{BoxUnit, Table};

const SIDES: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

/// The texts of some elements, by their names.
type Texts = HashMap<String, String>;

pub struct Annotation {
    picture: Texts,
    objects: Vec<(String, Rectangle)>,
}

/// By its root element.
pub fn is_annotation(text: &str) -> bool {
    let mut reader = Reader::from_str(text);
    loop {
        match reader.read_event() {
            Ok(Event::Start(root)) => return root.name().as_ref() == b"annotation",
            Ok(Event::Decl(_) | Event::Comment(_) | Event::DocType(_)) => {}
            Ok(Event::Text(space)) if space.iter().all(u8::is_ascii_whitespace) => {}
            _ => return false,
        }
    }
}

pub fn read_annotation(text: &str) -> Result<Annotation> {
    ensure!(is_annotation(text), "it is no annotation of Pascal VOC, as the folder's first file is");
    let (mut reader, mut path) = (Reader::from_str(text), Vec::<String>::new());
    let (mut picture, mut objects) = (Texts::new(), Vec::<Texts>::new());
    loop {
        let element = match reader.read_event().context("its XML is damaged")? {
            Event::Start(element) => element,
            Event::End(_) => {
                path.pop();
                continue;
            }
            Event::Eof => break,
            _ => continue,
        };
        let name = String::from_utf8_lossy(element.name().as_ref()).into_owned();
        // An object's `part` has a name and a box of its own, which are no objects.
        let texts = match (&*path.join("/"), name.as_str()) {
            ("annotation", "filename") | ("annotation/size", _) => Some(&mut picture),
            ("annotation/object", "name") | ("annotation/object/bndbox", _) => objects.last_mut(),
            ("annotation", "object") => {
                objects.push(Texts::new());
                None
            }
            _ => None,
        };
        match texts {
            Some(texts) => {
                let text = reader.read_text(element.name()).context("its XML is damaged")?;
                texts.insert(name, quick_xml::escape::unescape(&text)?.trim().to_owned());
            }
            None => path.push(name),
        }
    }
    ensure!(path.is_empty(), "its XML is cut short");
    let number =
        |texts: &Texts, name: &str| parse_number(texts.get(name)?).filter(|number| number.is_finite());
    let size = picture_size(number(&picture, "width"), number(&picture, "height"));
    let object = |texts: &Texts| {
        let class = texts.get("name").filter(|name| !name.is_empty()).context("an object has no `name`")?;
        let [left, top, right, bottom] = SIDES.map(|side| {
            number(texts, side).with_context(|| format!("the object `{class}` has no number for `{side}`"))
        });
        Ok((class.clone(), Rectangle { sides: [left?, top?, right?, bottom?], picture: size }))
    };
    Ok(Annotation { objects: objects.iter().map(object).collect::<Result<_>>()?, picture })
}

/// Each file comes with its path, if it is one of a folder. That outranks `filename`, which renaming a picture leaves stale.
pub fn table(files: Vec<(Option<&str>, Annotation)>) -> Result<Table> {
    let mut rows = Rows::default();
    for (file, Annotation { picture, objects }) in files {
        let path = match (file, picture.get("filename")) {
            (Some(file), Some(name)) if stem(file) == stem(name) && name.contains('.') => {
                format!(
                    "{}.{}",
                    &file[..file.len() - ".xml".len()],
                    name.rsplit('.').next().unwrap_or_default()
                )
            }
            (Some(file), _) => file.to_owned(),
            (None, name) => name.context("it has no `filename`; give its folder")?.clone(),
        };
        if objects.is_empty() {
            rows.push_image(&path, BINARY_NORMAL, None)?;
        }
        objects.iter().try_for_each(|(class, rectangle)| rows.push_image(&path, class, Some(*rectangle)))?;
    }
    let mut table = rows.finish(Vec::new());
    table.declared.box_unit = Some(BoxUnit::Pixels);
    Ok(table)
}
