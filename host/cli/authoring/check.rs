#[derive(clap::Args)]
pub struct Check {}
impl Check {
    pub async fn run(self) -> anyhow::Result<()> {
        todo!()
    }
}
