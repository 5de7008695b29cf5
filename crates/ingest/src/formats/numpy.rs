//! NumPy's `.npy` and `.npz`. An array is a column, and a matrix a column of lists.

use std::io::{Cursor, Read};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::{ArrayRef, Float64Array, Int64Array, LargeListArray, LargeStringArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};
use endolake_frames::{Checks, Dictionary};
use endolake_io::text::{self, simplified};
use endolake_io::{catch_panic, limits, memory};
use itertools::Itertools;
use npyz::half::f16;
use npyz::{DType, Deserialize, NpyHeader, Order, TypeChar, TypeRead};

use super::cells::{Cells, trim};
use super::table::Table;
use super::wanted::{Purpose, Wanted};

pub const MAGIC: &[u8] = b"\x93NUM";
/// NumPy's own limit is 10,000 bytes.
const LONGEST_HEADER: usize = 64 << 10;
/// The header's parser takes twice as long for each level.
const DEEPEST_HEADER: i32 = 5;
/// 1,024 characters. A longer single value, such as a saved configuration, is nothing to group by.
const LONGEST_VALUE_BYTES: usize = 4096;
const CLASS_NAMES: [&str; 3] = ["classes", "classnames", "labelnames"];

/// An array, or a field of an array of records.
struct Array<'a> {
    name: String,
    kind: DType,
    /// `None` for a single value.
    rows: Option<usize>,
    /// `None` unless each row is a list.
    width: Option<usize>,
    bytes: &'a [u8],
    /// The bytes from one row to the next, and from one item of a list to the next.
    strides: [usize; 2],
}

pub fn read_npy(bytes: &[u8], wanted: Wanted) -> Result<Table> {
    catch_panic(|| {
        let mut arrays = arrays("", bytes)?;
        if let [array] = &mut arrays[..]
            && array.name.is_empty()
        {
            return array.name_columns(wanted);
        }
        table(arrays, wanted)
    })
}

pub fn read_npz(zip: &mut zip::ZipArchive<Cursor<&[u8]>>, wanted: Wanted) -> Result<Table> {
    let mut members = Vec::new();
    for index in 0..zip.len() {
        let mut member = zip.by_index(index)?;
        let mut bytes = Vec::with_capacity(member.size() as usize);
        member.read_to_end(&mut bytes)?;
        members.push((member.name().trim_end_matches(".npy").to_owned(), bytes));
    }
    if let [(name, bytes)] = &members[..]
        && name == "arr_0"
    {
        return read_npy(bytes, wanted);
    }
    let (mut all, mut checks) = (Vec::new(), Checks::default());
    for (name, bytes) in &members {
        match catch_panic(|| arrays(name, bytes)) {
            Ok(arrays) => all.extend(arrays),
            Err(error) if wanted.names.is_known(name) => {
                return Err(error.context(format!("the array `{name}`")));
            }
            Err(error) => checks.note(format!("the array `{name}` is not used: {error}")),
        }
    }
    let mut table = catch_panic(|| table(all, wanted))?;
    table.checks.extend(checks);
    Ok(table)
}

fn table(mut arrays: Vec<Array>, wanted: Wanted) -> Result<Table> {
    let is_class_names = |array: &mut Array| {
        CLASS_NAMES.contains(&simplified(&array.name).as_str()) && !wanted.names.is_known(&array.name)
    };
    let class_names = arrays.extract_if(.., is_class_names).last().map(|array| array.column()).transpose()?;
    arrays.retain(|array| array.width.is_none() || wanted.names.wants_lists(&array.name, &[]));
    let known = arrays
        .iter()
        .filter(|array| wanted.names.is_known(&array.name) && array.rows.is_some())
        .collect_vec();
    ensure!(
        known.iter().map(|array| array.rows).all_equal(),
        "its arrays differ in length: {}",
        known.iter().map(|array| format!("`{}` has {}", array.name, array.rows.unwrap_or(1))).join(", ")
    );
    let longest = arrays.iter().filter_map(|array| array.rows).max();
    let rows =
        known.first().and_then(|array| array.rows).or(longest).context("it holds no array with rows")?;
    let unused = arrays.extract_if(.., |array| array.rows.is_some_and(|length| length != rows)).collect_vec();
    let is_long_text = |array: &mut Array| {
        array.rows.is_none() && array.bytes.len() > LONGEST_VALUE_BYTES && !wanted.names.is_known(&array.name)
    };
    let long_texts = arrays.extract_if(.., is_long_text).map(|array| array.name).collect_vec();
    limits::check_shape(rows, arrays.len())?;
    let column = |array: &Array| match array.rows {
        Some(_) => array.column(),
        None => repeated(&array.column()?, rows),
    };
    let columns =
        arrays.iter().map(|array| column(array).with_context(|| format!("the array `{}`", array.name)));
    let columns = columns.collect::<Result<_>>()?;
    let mut table = Table::new(arrays.into_iter().map(|array| array.name).collect(), columns, Vec::new());
    if !unused.is_empty() {
        let names = text::list(unused.iter().map(|array| &array.name));
        table.checks.note(format!("{names} lack a value for each of the {rows} rows, and are not used"));
    }
    for name in long_texts {
        table.checks.note(format!("`{name}` is one long text for all the rows, and is not used"));
    }
    table.class_names =
        class_names.iter().flat_map(|names| (0..names.len()).map(|row| names.text(row).into())).collect();
    Ok(Table { is_of_arrays: true, ..table })
}

/// A single value as a column. A text is kept once, and not once a row.
fn repeated(value: &ArrayRef, rows: usize) -> Result<ArrayRef> {
    if *value.data_type() == DataType::LargeUtf8 && !value.text(0).is_empty() {
        return Ok(Arc::new(Dictionary::repeated(value.text(0).into_owned(), rows).array().clone()));
    }
    Ok(take(value, &UInt32Array::from_value(0, rows), None)?)
}

fn arrays<'a>(name: &str, mut bytes: &'a [u8]) -> Result<Vec<Array<'a>>> {
    check_header(bytes)?;
    let header = NpyHeader::from_reader(&mut bytes).context("it is no NumPy array, or is damaged")?;
    ensure!(
        !header.uses_pickled_array(),
        "it holds pickled Python objects; save numbers or text, as with `.astype(str)` or `np.stack`"
    );
    let (kind, shape) = (header.dtype(), header.shape());
    let size = kind.num_bytes().unwrap_or(0);
    let total = shape.iter().try_fold(size as u64, |total, length| total.checked_mul(*length));
    ensure!(size > 0 && total.is_some_and(|total| total <= bytes.len() as u64), "it is damaged or cut short");
    ensure!(total != Some(0), "it is empty");
    // Batches of one leave axes of length 1 behind.
    let width = match shape.iter().skip(1).filter(|length| **length != 1).collect_vec()[..] {
        [] => None,
        [width] => Some(*width as usize),
        _ => bail!(
            "its shape is {shape:?}, but it needs a row for each frame, and at most a column for each class"
        ),
    };
    let rows = shape.first().map(|rows| *rows as usize);
    let strides = match header.order() {
        Order::C => [size * width.unwrap_or(1), size],
        Order::Fortran => [size, size * rows.unwrap_or(1)],
    };
    let DType::Record(fields) = kind else {
        return Ok(vec![Array { name: name.to_owned(), kind, rows, width, bytes, strides }]);
    };
    ensure!(width.is_none(), "it is a matrix of records");
    let mut arrays = Vec::new();
    for npyz::Field { name, dtype } in fields {
        let field_size = dtype.num_bytes().unwrap_or(0);
        let (width, kind) = match dtype {
            DType::Array(width, kind) => (Some(width as usize), *kind),
            kind => (None, kind),
        };
        let strides = [size, kind.num_bytes().unwrap_or(0)];
        // A field with no name is padding.
        arrays.extend((!name.is_empty() && field_size > 0).then_some(Array {
            name,
            kind,
            rows,
            width,
            bytes,
            strides,
        }));
        bytes = &bytes[field_size..];
    }
    Ok(arrays)
}

fn check_header(bytes: &[u8]) -> Result<()> {
    let (length, text) = match bytes.get(6..) {
        Some([1, _, low, high, text @ ..]) => (usize::from(u16::from_le_bytes([*low, *high])), text),
        Some([_, _, a, b, c, d, text @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, text),
        _ => bail!("it is damaged or cut short"),
    };
    let mut depths = text.iter().take(length).scan(0, |depth, byte| {
        *depth = (*depth + i32::from(b"([{".contains(byte)) - i32::from(b")]}".contains(byte))).max(0);
        Some(*depth)
    });
    ensure!(length <= LONGEST_HEADER && depths.all(|depth| depth <= DEEPEST_HEADER), "its header is damaged");
    Ok(())
}

impl Array<'_> {
    /// A lone array has no name, so it holds what its file is given for, or the columns that the user names.
    fn name_columns(&self, wanted: Wanted) -> Result<Table> {
        let (headers, columns) = if wanted.header.is_empty() {
            let column = self.column()?;
            let is_of_scores = self.width.is_some() || *column.data_type() == DataType::Float64;
            let name = match wanted.purpose {
                Purpose::Predictions if is_of_scores => "score",
                Purpose::Predictions => "prediction",
                Purpose::Labels | Purpose::Metadata => "label",
                Purpose::OwnTable => "value",
            };
            (vec![name.to_owned()], vec![column])
        } else {
            let width = self.width.unwrap_or(1);
            ensure!(width == wanted.header.len(), wanted.header_mismatch(width));
            let column = |index: usize| {
                let bytes = &self.bytes[index * self.strides[1]..];
                Array { name: String::new(), kind: self.kind.clone(), width: None, bytes, ..*self }.column()
            };
            (wanted.header.to_vec(), (0..wanted.header.len()).map(column).collect::<Result<_>>()?)
        };
        Ok(Table { is_of_arrays: true, ..Table::new(headers, columns, Vec::new()) })
    }

    fn column(&self) -> Result<ArrayRef> {
        limits::check_shape(self.rows.unwrap_or(1), self.width.unwrap_or(1))?;
        let DType::Plain(kind) = &self.kind else { bail!("it holds records or matrices in its cells") };
        let floats = |values: Vec<f64>| Arc::new(Float64Array::from(values)) as ArrayRef;
        let integers = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
        let texts = |values: Vec<String>| {
            Arc::new(LargeStringArray::from_iter_values(values.iter().map(|text| trim(text)))) as ArrayRef
        };
        let values = match (kind.type_char(), kind.size_field()) {
            (TypeChar::Float, 2) => floats(self.values(f16::to_f64)?),
            (TypeChar::Float, 4) => floats(self.values::<f32, _>(f64::from)?),
            (TypeChar::Float, 8) => floats(self.values::<f64, _>(f64::from)?),
            (TypeChar::Bool, _) => texts(self.values(|flag: bool| flag.to_string())?),
            (TypeChar::Int, 1) => integers(self.values::<i8, _>(i64::from)?),
            (TypeChar::Int, 2) => integers(self.values::<i16, _>(i64::from)?),
            (TypeChar::Int, 4) => integers(self.values::<i32, _>(i64::from)?),
            (TypeChar::Int, 8) => integers(self.values::<i64, _>(i64::from)?),
            (TypeChar::Uint, 1) => integers(self.values::<u8, _>(i64::from)?),
            (TypeChar::Uint, 2) => integers(self.values::<u16, _>(i64::from)?),
            (TypeChar::Uint, 4) => integers(self.values::<u32, _>(i64::from)?),
            (TypeChar::Uint, 8) => texts(self.values(|number: u64| number.to_string())?),
            (TypeChar::UnicodeStr | TypeChar::ByteStr, _) => texts(self.values::<String, _>(String::from)?),
            _ => bail!("its type is `{kind}`; save numbers or text"),
        };
        let Some(width) = self.width else { return Ok(values) };
        let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        let offsets = OffsetBuffer::from_repeated_length(width, self.rows.unwrap_or(1));
        Ok(Arc::new(LargeListArray::try_new(item, offsets, values, None)?))
    }

    /// Row by row.
    fn values<T: Deserialize, U>(&self, convert: impl Fn(T) -> U) -> Result<Vec<U>> {
        let reader = T::reader(&self.kind)?;
        let (rows, width) = (self.rows.unwrap_or(1), self.width.unwrap_or(1));
        memory::ensure_room_for_cells(rows, width)?;
        let mut values = Vec::with_capacity(rows * width);
        for (row, item) in (0..rows).cartesian_product(0..width) {
            values.push(convert(
                reader.read_one(&self.bytes[row * self.strides[0] + item * self.strides[1]..])?,
            ));
        }
        Ok(values)
    }
}
