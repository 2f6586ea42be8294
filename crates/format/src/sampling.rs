//! What can be asked of the sampler.

const WORDS: [&str; 4] = ["stacks", "thread_states", "heap", "awaits"];

/// What an output wants of the sampler, whatever its categories.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SamplerRequest {
    /// Sampled stacks.
    pub stacks: bool,
    /// When threads run, wait for a CPU and sleep.
    pub thread_states: bool,
    /// The heap profile.
    pub heap: bool,
    /// Where traced tasks wait.
    pub awaits: bool,
}

impl SamplerRequest {
    /// Everything.
    pub const ALL: Self = Self { stacks: true, thread_states: true, heap: true, awaits: true };

    /// The part that is about threads, which another process can sample too.
    pub fn of_threads(self) -> Self {
        Self { heap: false, awaits: false, ..self }
    }

    /// As a trace's description has it.
    pub fn to_words(self) -> String {
        let all = WORDS.into_iter().zip([self.stacks, self.thread_states, self.heap, self.awaits]);
        all.filter(|(_, is_on)| *is_on).map(|(word, _)| word).collect::<Vec<_>>().join(" ")
    }

    /// The reverse.
    pub fn from_words(text: &str) -> Self {
        let [stacks, thread_states, heap, awaits] =
            WORDS.map(|word| text.split(' ').any(|it| it == word));
        Self { stacks, thread_states, heap, awaits }
    }

    /// Whether it asks for anything.
    pub fn is_any(self) -> bool {
        self != Self::default()
    }

    /// What either asks for.
    pub fn or(self, other: Self) -> Self {
        Self {
            stacks: self.stacks || other.stacks,
            thread_states: self.thread_states || other.thread_states,
            heap: self.heap || other.heap,
            awaits: self.awaits || other.awaits,
        }
    }
}
