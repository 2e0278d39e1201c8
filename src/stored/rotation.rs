//! The record's rotations as one tag, since a load balancer has few to spare. It is a list of words:
//!
//! ```text
//! used=1.0.1 id=9f31c2ab stage=servers to=3f9c0a1b7d2e.2.2 from=0 tokens authorities
//! ```

use std::collections::BTreeMap;

use lifecycle::rotation::{Counts, Generation, Kinds, Rotation, Rotations, Secrets, Stage};

const FLAGS: [&str; 5] = ["tokens", "encryption_keys", "authorities", "fenced", "agents_behind"];

fn name(stage: Stage) -> &'static str {
    match stage {
        Stage::Hold => "hold",
        Stage::Commit => "commit",
        Stage::Servers => "servers",
        Stage::Agents => "agents",
        Stage::Pods => "pods",
        Stage::Release => "release",
        Stage::AddKey => "add_key",
        Stage::UseKey => "use_key",
        Stage::DropKeys => "drop_keys",
    }
}

/// `None` if there is nothing to say.
pub fn encode(rotations: &Rotations) -> Option<String> {
    let Rotations { used, under_way, agents_behind } = rotations;
    let mut words = vec![format!("used={}.{}.{}", used.tokens, used.encryption_keys, used.authorities)];
    if let Some(Rotation { id, stage, to, earlier_authorities, .. }) = under_way {
        let (stage, Secrets { incarnation, generation: Generation { tokens, authorities } }) = (name(*stage), to);
        words.push(format!("id={id} stage={stage} to={incarnation}.{tokens}.{authorities} from={earlier_authorities}"));
    }
    let kinds = under_way.as_ref().map(|rotation| rotation.kinds).unwrap_or_default();
    let flags = [kinds.tokens, kinds.encryption_keys, kinds.authorities, rotations.is_fenced(), *agents_behind];
    words.extend(FLAGS.into_iter().zip(flags).filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.to_owned()));
    (*rotations != Rotations::default()).then(|| words.join(" "))
}

/// `None` if `text` has a word too many or too few. Going on without it could leave servers with two sets of credentials.
pub fn decode(text: &str) -> Option<Rotations> {
    let mut words = BTreeMap::from_iter(text.split(' ').map(|word| word.split_once('=').unwrap_or((word, ""))));
    let [tokens, encryption_keys, authorities, fenced, agents_behind] = FLAGS.map(|flag| words.remove(flag).is_some());
    let kinds = Kinds { tokens, encryption_keys, authorities };
    let [tokens, encryption_keys, authorities] = parts(words.remove("used")?)?.map(|number| number.parse().ok());
    let used = Counts { tokens: tokens?, encryption_keys: encryption_keys?, authorities: authorities? };
    let mut under_way = None;
    if !kinds.is_empty() {
        let ([incarnation, tokens, authorities], stage) = (parts(words.remove("to")?)?, words.remove("stage")?);
        let generation = Generation { tokens: tokens.parse().ok()?, authorities: authorities.parse().ok()? };
        under_way = Some(Rotation {
            id: words.remove("id")?.to_owned(),
            kinds,
            stage: Stage::ALL.into_iter().find(|known| name(*known) == stage)?,
            to: Secrets { incarnation: incarnation.to_owned(), generation },
            earlier_authorities: words.remove("from")?.parse().ok()?,
            fenced,
        });
    }
    words.is_empty().then_some(Rotations { used, under_way, agents_behind })
}

fn parts(text: &str) -> Option<[&str; 3]> {
    Vec::from_iter(text.split('.')).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_reads_back_whole_or_not_at_all() {
        let stages = "hold commit servers agents pods release add_key use_key drop_keys".split(' ');
        let under_way = |stage| format!("used=1.2.3 id=a-1 stage={stage} to=3f9c.5.4 from=1 tokens authorities fenced");
        for (text, stage) in stages.map(under_way).zip(Stage::ALL) {
            let read = decode(&text).unwrap();
            assert_eq!((read.under_way.as_ref().map(|it| it.stage), encode(&read)), (Some(stage), Some(text)));
        }
        let used = Counts { tokens: 1, encryption_keys: 2, authorities: 3 };
        assert_eq!(decode("used=1.2.3 agents_behind"), Some(Rotations { used, under_way: None, agents_behind: true }));
        assert_eq!(encode(&Rotations::default()), None);
        for text in ["", "used=1.2", "used=1.2.3 later", "used=1.2.3 tokens", &under_way("later")] {
            assert_eq!(decode(text), None, "{text}");
        }
    }
}
