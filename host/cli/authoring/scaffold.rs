#[derive(clap::Args)]
pub struct NewPlugin {}
impl NewPlugin {
    pub fn run(self) -> anyhow::Result<()> {
        todo!()
    }
}
