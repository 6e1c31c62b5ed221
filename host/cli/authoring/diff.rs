#[derive(clap::Args)]
pub struct Diff {}
impl Diff {
    pub fn run(self) -> anyhow::Result<()> {
        todo!()
    }
}
