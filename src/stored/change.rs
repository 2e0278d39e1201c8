//! An unfinished change as one tag of its scale set. It takes the place of the mark of convergence, since Azure allows 50
//! tags and an autoscaled pool can have that many.
//!
//! It is `id:size:surge:until:began`, and for the replacement of one node goes on with `:name:VM id:mark of convergence`.

use lifecycle::{OpenChange, Replaced};

/// `None` for a text that was edited by hand, which costs only what the tag would have saved.
pub fn decode(text: &str) -> Option<OpenChange> {
    let fields = Vec::from_iter(text.split(':'));
    let ([id, size, surge, until], rest) = fields.split_first_chunk()?;
    let (size, surge, until) = (size.parse().ok()?, surge.parse().ok()?, until.parse().ok()?);
    let replaces = match *rest {
        [_, name, vm_id, converged] => {
            let converged = (!converged.is_empty()).then(|| converged.to_owned());
            Some(Replaced { name: name.to_owned(), vm_id: vm_id.to_owned(), converged })
        }
        _ => None,
    };
    let began = rest.first().and_then(|began| began.parse().ok());
    Some(OpenChange { id: (*id).to_owned(), size, surge, until, began, replaces })
}

pub fn encode(OpenChange { id, size, surge, until, began, replaces }: &OpenChange) -> String {
    let text = format!("{id}:{size}:{surge}:{until}:{}", began.map(|began| began.to_string()).unwrap_or_default());
    match replaces {
        Some(Replaced { name, vm_id, converged }) => {
            format!("{text}:{name}:{vm_id}:{}", converged.as_deref().unwrap_or_default())
        }
        None => text,
    }
}
